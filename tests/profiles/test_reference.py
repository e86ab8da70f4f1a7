import re

from scripts.reference import PAGE, page
from tests.profiles.reading import read


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == page(), "run `make docs`"


def test_its_example_is_valid(tmp_path):
    assert read(tmp_path, re.search(r"```toml\n(.*?)```", page(), re.DOTALL)[1]).kind == "group"
