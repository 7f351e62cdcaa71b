import pytest

from primogpt.prompts.template import instruction, parse_instruction
from qtcore import InputError, Schema
from qtcore.schema import PAPER_SCHEMA


def write(folder, name="surprise", scale="[-2, 2]", rest='guidance = "Beats or misses."'):
    path = folder / "schema.toml"
    path.write_text(f"[features.{name}]\r\nscale = {scale}\r\n{rest}\r\n", encoding="utf-8-sig")
    return path


def test_a_schema_survives_its_file_its_record_and_its_instruction(tmp_path):
    own = Schema.load(write(tmp_path, rest='guidance = """Beats\n  or misses: 1 to 2."""'))
    assert own == Schema.of(surprise=(-2, 2, "Beats or misses: 1 to 2."))
    for schema in (own, PAPER_SCHEMA):
        assert Schema.model_validate_json(schema.model_dump_json()) == schema
        assert parse_instruction(instruction(schema).replace("\n", "\r\n")) == schema
    assert parse_instruction("Summarise this.") is None


def test_the_order_of_the_features_counts():
    one, other = (0, 1, "One."), (0, 2, "Other.")
    assert Schema.of(a=one, b=other) != Schema.of(b=other, a=one)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scale": "[2, -2]"}, "lowest value and then the highest"),
        ({"scale": "[0, 10]"}, "within -9 to 9"),
        ({"rest": ""}, "surprise.guidance: Field required"),
        ({"name": '"Deal risk"'}, "Write it like deal_risk"),
        ({"name": "available_at"}, "another column"),
        ({"name": "newsrelevance"}, "another column"),
        ({"name": "sentiment"}, "one of the paper's features, from -1 to 1"),
        ({"scale": "-2 to 2"}, "is not TOML"),
    ],
)
def test_a_faulty_schema_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        Schema.load(write(tmp_path, **changes))
