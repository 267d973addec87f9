import pytest

from jaxes.errors import JaxesError
from jaxes.settings.values import convert, guess


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(word, False) for word in ("False", "false", "FALSE")],
        *[("1e-3", 0.001), ("-4", -4), ("2.0", 2.0), ("None", None), ("spring", "spring")],
        *[("(0.2, 1.0)", (0.2, 1.0)), ("[1,2]", (1, 2)), ("0.5,2", (0.5, 2))],
    ],
)
def test_untyped_text_means_what_it_says(text, value):
    assert repr(guess(text)) == repr(value)


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        *[(x, int) for x in ("2.5", "1,000", True, "inf", "none", "", [1])],
        *[("0,5", float), ("maybe", bool), (3, str), ("a", dict[str, int])],
    ],
)
def test_doubtful_values_are_refused(value, kind):
    with pytest.raises(JaxesError, match="size must be"):
        convert("size", value, kind)


@pytest.mark.parametrize(
    ("value", "kind", "meant"),
    [
        *[(".5", float, 0.5), ("1_000", int, 1000), ("off", bool, False), ("12", str, "12")],
        *[(x, tuple[int, ...], (8, 4)) for x in ("8,4", ["8,4"], ["8", "4"], [8, 4], "(8, 4)")],
        *[(8, tuple[int, ...], (8,)), (["joint pos", "1"], tuple[str, ...], ("joint pos", "1"))],
    ],
)
def test_values_as_people_type_them(value, kind, meant):
    assert repr(convert("size", value, kind)) == repr(meant)
