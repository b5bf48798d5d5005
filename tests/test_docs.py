from pathlib import Path

from scripts.settings_page import page


def test_the_settings_page_is_what_the_code_says():
    stored = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    assert stored == page(), "run: python scripts/settings_page.py > docs/settings.md"
