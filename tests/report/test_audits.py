from dataclasses import replace

import pandas as pd

from bater.core.tables import StoredTable, write_frame
from bater.report.experiments import audit_lines
from bater.report.page import render_page
from tests.audit.test_detector import audited
from tests.report.runs import make_results
from tests.report.test_page import page_of, text_of


def test_the_page_gives_each_audit_as_it_was_stored_and_claims_no_safety(tmp_path):
    found = audited("detection", budget=30)
    missed = found | {
        "target": "cw-7",
        "reached": False,
        "images": 1,
        "flagged_before": 1,
        "flagged_after": 1,
    }
    missed |= {"deleted": [], "repeated": ["<b>-3", "<b>-3"]}
    write_frame(tmp_path / "audits.parquet", pd.DataFrame([found, missed]))
    results = make_results(tmp_path)
    assert "poison" not in page_of(results)

    audits = StoredTable(tmp_path / "audits.parquet").read().to_pandas()
    page = page_of(replace(results, experiments={"audits": audits}))
    changes, images = len(found["deleted"]) + len(found["repeated"]), found["images"]
    shares = f"{found['flagged_before'] / images:.1%} → {found['flagged_after'] / images:.1%}"
    assert f"All attacks ({images} images) {changes} {shares}" in text_of(page, "audits")
    assert "C&W image 7 none found nearest with 2 flagged → flagged" in text_of(page, "audits")
    assert f"Delete {', '.join(found['deleted'])}." in text_of(page, "audit-rows")
    assert "Repeat <b>-3 (2 extra copies)." in text_of(page, "audit-rows")
    public = render_page(replace(results, experiments={"audits": audits}), {})
    assert text_of(public, "audits") == text_of(page, "audits")
    assert found["deleted"][0] not in public
    assert "no proof of safety" in text_of(page, "audit-caution")
    reached, failed = audit_lines(replace(results, experiments={"audits": audits}))
    assert reached == f"poisoning, All attacks: {changes} changed rows suffice"
    assert failed == "poisoning, C&W image 7: no way found within 30 changes"
