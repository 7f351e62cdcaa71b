"""A tiny model with a tokenizer built like Llama 3's.

It has no pad token, adds a BOS that its chat template also writes, keeps a sign apart from its
digits, and groups digits in threes.
"""

import json
import shutil

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from primogpt.prompts.template import instruction
from qtcore.schema import PAPER_SCHEMA

BOS, EOT = "<|begin_of_text|>", "<|eot_id|>"
SPECIAL = [BOS, "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", EOT]
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "<|start_header_id|>{{ message.role }}<|end_header_id|>\n\n"
    "{% if message.role == 'system' %}"
    "Today Date: {{ date_string or strftime_now('%d %b %Y') }}\n\n{% endif %}"
    "{{ message.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
# "neutral" is left out, so that one value is spelled in several tokens.
CORPUS = [
    instruction(PAPER_SCHEMA).replace("neutral", ""),
    '{"sentiment": "negative", "relevance": 2, "price": -3, "trend": 1, "earnings": 0, ',
    '"confidence": -1, "risk": -2}\npositive',
    "Stock: ACME\n- Acme profit soars\n> Acme profit sinks\nLast move: up 1-2% down",
    "system\nuser\nassistant\nToday Date: 26 Jul 2024",
]


def build_tokenizer():
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(SPLIT), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=800, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{BOS} $A", special_tokens=[(BOS, tokenizer.token_to_id(BOS))]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=BOS, eos_token=EOT, chat_template=TEMPLATE
    )


def build_tiny_llama(folder, seed=0):
    """Save a two-layer model with random weights, large enough for its scores to vary."""
    tokenizer = build_tokenizer()
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=2048,
        initializer_range=0.15,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def scaled_adapter(adapter, folder, factor):
    """A copy of an adapter whose update is `factor` times as large."""
    path = shutil.copytree(adapter, folder) / "adapter_config.json"
    settings = json.loads(path.read_text())
    path.write_text(json.dumps(settings | {"lora_alpha": factor * settings["lora_alpha"]}))
    return folder


def chances(model, context, values):
    """Each value's probability, token by token among the allowed ones, with no cache or batch."""
    result = []
    for value in values:
        with torch.no_grad():
            logits = model(torch.tensor([context + value])).logits[0, len(context) - 1 :]
        chance = 1.0
        for n, token in enumerate(value):
            allowed = sorted({other[n] for other in values if other[:n] == value[:n]})
            chance *= logits[n, allowed].softmax(0)[allowed.index(token)].item()
        result.append(chance)
    return result


def slow_scores(model, encoder, day, paths):
    """The same search, the obvious way. With `paths` of None it is greedy."""
    answers, scores = [(1.0, encoder.prefix + encoder.tail(day))], {}
    for name, key in encoder.keys.items():
        values = encoder.values[name]
        longer = [
            (weight * chance, number, context + key + value)
            for weight, context in answers
            for chance, number, value in zip(
                chances(model, context + key, values),
                encoder.schema.features[name].values,
                values,
                strict=True,
            )
        ]
        best = sorted(longer, reverse=True)[: paths or 1]
        scores[name] = sum(weight * number for weight, number, _ in longer) if paths else best[0][1]
        answers = [(weight / sum(item[0] for item in best), text) for weight, _, text in best]
    return [scores[name] for name in encoder.schema.names]
