from pdfnet_core.mapping.kinds import elected_kind


def test_two_doubtful_readings_name_no_landmark():
    doubtful, sure = ("yield", 0.55), ("yield", 0.9)
    assert elected_kind((doubtful,) * 2, sightings=6) == (None, None)
    assert elected_kind((doubtful,) * 3, sightings=6)[0] == "yield"
    assert elected_kind((sure,) * 2, sightings=6) == sure
