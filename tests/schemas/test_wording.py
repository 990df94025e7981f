from shelfcast.schemas.wording import counted


def test_only_one_is_singular():
    assert [counted(n, "store") for n in (0, 1, 1200)] == ["0 stores", "1 store", "1,200 stores"]
