"""Benchmarks of `bater serve` and of the monitor. Each starts its own server, on a free loopback port."""
