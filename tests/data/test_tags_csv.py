import pytest

from common import InputError
from common.data.tags_csv import read_tags

HEADER = "subject,class,first_slice,last_slice\n"
CLEAN = HEADER + "a,synthetic wall,2,4\na,1,7,7\nb,2,,\n"


@pytest.fixture
def read(model, tmp_path):
    def read(text):
        (tmp_path / "tags.csv").write_bytes(text.encode())
        return read_tags(tmp_path / "tags.csv", ["a", "b"], model.card)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Tags for site B\n" + CLEAN.replace("first_slice", "First Slice"),
        CLEAN.replace("7,7", "7.0,7.0").replace("b,2,,", "b.nii.gz,2"),
    ],
)
def test_a_file_as_people_save_it(text, read):
    assert read(text) == {"a": {"synthetic wall": [[2, 4], [7, 7]]}, "b": {"synthetic cavity": []}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "c,1,2,4", "line 2: .*no subject 'c'"),
        (HEADER + "a,liver,2,4", "no class 'liver'"),
        (HEADER + "a,1,4,2", "after last_slice"),
        (HEADER + "a,1,-1,2", "whole numbers"),
        (HEADER + "a,1,2.5,3", "whole numbers"),
        (HEADER + "a,1,2,", "whole numbers"),
        (HEADER + "a,1,2,3\na,1,,", "line 3: .*both absent and present"),
        (HEADER, "no rows"),
        ("a,1,2,4", "no header"),
    ],
)
def test_what_is_unclear_is_an_error(text, message, read):
    with pytest.raises(InputError, match=message):
        read(text)
