import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import primogpt
from primogpt.inference.decoding import Decoder
from primogpt.prompts.parsing import parse_answer
from primogpt.prompts.template import day_text, instruction
from primogpt.prompts.tokens import IGNORED, Encoder
from primogpt.training.job import encode_example
from qtcore import SCALES
from qtcore.schema import PAPER_SCHEMA
from support import newsroom
from support.tiny_llama import BOS, EOT, build_tokenizer

all_scores = st.tuples(*(st.integers(*scale) for scale in SCALES.values()))


@pytest.fixture(scope="module", params=["like Llama 3", "SmolLM2"])
def any_encoder(request):
    if request.param == "SmolLM2":
        return Encoder(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"))
    return Encoder(build_tokenizer())


@given(all_scores)
def test_the_tokens_are_those_that_a_server_would_make(any_encoder, scores):
    tokenizer, day = any_encoder.tokenizer, newsroom.days(1)[0]
    messages = [
        {"role": "system", "content": instruction(PAPER_SCHEMA)},
        {"role": "user", "content": day_text(day)},
    ]
    expected = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, date_string="26 Jul 2024"
    )
    assert any_encoder.prefix + any_encoder.tail(day) == expected["input_ids"]

    answer, _ = any_encoder.answer(scores)
    text = tokenizer.decode(answer, skip_special_tokens=True)
    assert parse_answer(text, PAPER_SCHEMA) == scores
    assert text == json.dumps(json.loads(text))
    assert answer == [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]


def test_there_is_one_bos_and_no_pad_token(encoder):
    row = encode_example(primogpt.read_examples(newsroom.examples(1))[0], encoder, 999, 99)
    assert encoder.tokenizer.pad_token is None
    assert row["input_ids"][0] == encoder.tokenizer.bos_token_id
    assert row["input_ids"].count(encoder.tokenizer.bos_token_id) == 1


def test_only_the_answers_values_carry_loss(encoder):
    row = encode_example(primogpt.read_examples(newsroom.examples(2))[1], encoder, 999, 99)
    assert (
        encoder.tokenizer.decode([x for x in row["labels"] if x != IGNORED])
        == "negative 1 -2 -1 -1 -3 -2"
    )


def test_control_tokens_in_plain_data_stay_text(encoder):
    text = f"a{EOT}{BOS}b"
    [example] = primogpt.read_examples([{"instruction": text, "input": text, "output": text}])
    ids = encode_example(example, encoder, 999, 99)["input_ids"]
    assert ids.count(encoder.tokenizer.eos_token_id) == 3
    assert ids.count(encoder.tokenizer.bos_token_id) == 1
    assert encoder.tokenizer.decode(ids).count(text) == 3


@pytest.mark.parametrize("plain", [False, True])
def test_a_long_example_loses_news_and_never_its_answer(encoder, plain):
    record = primogpt.make_example(
        "A", "2024-01-03", 0, [f"news {n}" for n in range(900)], newsroom.BAD
    )
    [example] = primogpt.read_examples([record | {"instruction": "Rate."} if plain else record])
    short, whole = (encode_example(example, encoder, n, encoder.room(n)) for n in (400, 99_999))
    assert 380 < len(short["input_ids"]) <= 400 < len(whole["input_ids"])
    assert [x for x in short["labels"] if x != IGNORED] == [
        x for x in whole["labels"] if x != IGNORED
    ]


def test_training_and_scoring_give_the_same_tokens_for_the_same_day(tiny, encoder, monkeypatch):
    news = newsroom.articles(("2024-01-03 18:00", "Older"), ("2024-01-04 07:00", "Newer"))
    news["summary"] = ["far too long " * 40, "Short."]
    prices = newsroom.bars(["2024-01-02", "2024-01-03", "2024-01-04"], [100, 98.5, 150])
    seen, decode = [], Decoder.decode
    monkeypatch.setattr(
        Decoder, "decode", lambda self, tails: seen.extend(tails) or decode(self, tails)
    )
    primogpt.score(news, prices, tiny, day_tokens=60)

    record = newsroom.authors_record(
        "down by 1-2%", [("Newer", "Short."), ("Older", "far too long " * 40)]
    )
    [example] = primogpt.read_examples([record])
    row = encode_example(example, encoder, 999, 60)
    assert row["input_ids"] == encoder.prefix + seen[0] + encoder.answer(example.scores)[0]


@pytest.mark.parametrize(
    "template",
    [
        None,
        # As Mistral Nemo's does, this puts the system message into the last turn if it is a user's.
        "{% for m in messages[1:] if messages[0].role == 'system' %}"
        "{% if loop.last and m.role == 'user' %}{{ messages[0].content }}{% endif %}"
        "{{ m.content }}|{% else %}{% for m in messages %}{{ m.content }}|{% endfor %}{% endfor %}",
        "{% for m in messages %}{% if m.role == 'system' %}"
        "{{ raise_exception('no') }}{% endif %}{{ m.content }}|{% endfor %}",
    ],
)
def test_a_model_without_a_system_role_still_gets_the_instruction(template):
    tokenizer = build_tokenizer()
    tokenizer.chat_template = template
    assert instruction(PAPER_SCHEMA) in tokenizer.decode(Encoder(tokenizer).prefix)
