def test_a_viewer_at_a_fixed_offset_sees_the_year(browser):
    browser.cookies["tickwell_zone"] = "Etc/GMT-3"

    shown = browser.post("/calendars/year/", {"exclude-weekdays": "sun", "year": 2027})

    assert "52 days excluded" in shown.text
