from bater.report.wording import headline


def test_the_headline_gives_each_share_with_its_count():
    detect = {
        "pgd": {"flagged": 0.9996, "n_adversarial": 2500, "auc": 0.97708},
        "cw": {"flagged": None, "n_adversarial": 0, "auc": None},
    }
    metrics = {"model": {"accuracy": 0.856}, "clean": {"fpr": 0.05, "n": 4400}, "detect": detect}
    assert headline(metrics).splitlines() == [
        "accuracy: 85.6%",
        "false alarms: 5.0% of 4,400 clean images",
        "PGD caught: >99.9% of 2,500 that succeeded, AUC 0.977",
        "C&W caught: none succeeded",
        "evasion by attackers who know the detector: not measured",
    ]
    detect["pgd"]["fitted"] = 0
    lines = headline({**metrics, "adaptive": {"evasion": 0.9, "n": 100}}).splitlines()
    assert lines[2].startswith("PGD (unseen) caught")
    assert lines[-1] == "evasion by attackers who know the detector: at least 90.0% of 100 images"
