"""What a scan needs beside the networks: decoding, preprocessing, the saved files, alarms and calibration."""
