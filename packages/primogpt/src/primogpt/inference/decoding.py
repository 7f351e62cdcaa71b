"""Reading the values from a model, in one short forward pass each.

The answer's keys are fed, never generated. A value may take several tokens (" -", "2"), so each
pass also feeds every possible start of a value, side by side and hidden from one another. That
gives the probability of each whole value at once.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from primogpt.inference.key_values import AllStored, AnswerPass, KeyValues, PromptPass
from primogpt.inference.plain_decoding import PlainDecoder, value_logits
from primogpt.inference.search import SOFT_PATHS, not_numbers
from primogpt.inference.streamlining import streamlined
from primogpt.models.comparison import probe_tails, require_same_logits
from primogpt.models.hardware import is_out_of_memory
from primogpt.prompts.tokens import Encoder
from qtcore.progress import console

# The prompts of a batch go through the model in groups of about this many tokens.
# On a CPU, small groups keep the allocator from asking the system for fresh pages.
GROUP_TOKENS = {"cpu": 1_536, "gpu": 8_192}


def decoder_for(
    model: Any, encoder: Encoder, soft: bool, day_tokens: int
) -> "Decoder | PlainDecoder":
    """The fast decoder if it agrees with a plain forward pass of this model, or else the plain."""
    try:
        decoder = Decoder(model, encoder, soft, day_tokens)
        tails = probe_tails(encoder, day_tokens)
        scores, fast = decoder.trace(tails)
        plain = [value_logits(model, encoder, *row) for row in zip(tails, scores, strict=True)]
        for row in zip(fast, plain, strict=True):
            require_same_logits(*row, model.dtype)
    except Exception as error:  # a model of another design may fail in any way
        if is_out_of_memory(error):
            raise
        cause = error if isinstance(error, NotImplementedError) else "the shortcuts do not fit it"
        console.print(f"This model gets plain forward passes, which are much slower: {cause}.")
        return PlainDecoder(model, encoder, soft)
    return decoder


class _Reading(NamedTuple):
    """One feature of a batch. `logits` are those that follow its key, on the likeliest path."""

    likeliest: Tensor
    expected: Tensor
    logits: Tensor


class _Step:
    """The tokens fed for one feature: the last token so far, the key, and the values' starts."""

    def __init__(self, name: str, encoder: Encoder, device: torch.device) -> None:
        def tensor(data: object) -> Tensor:
            return torch.tensor(data, device=device)

        key, values = encoder.keys[name], encoder.values[name]
        starts = sorted({tuple(value[:n]) for value in values for n in range(len(value))})
        line = [0, *key]
        trails = [line[: n + 1] for n in range(len(key))] + [line + list(start) for start in starts]

        def leads_to(trail: list[int]) -> list[bool]:
            return [trail[: len(other)] == other for other in trails]

        self.tokens = tensor([trail[-1] for trail in trails])
        self.depths = tensor([len(trail) - 1 for trail in trails])
        self.sees = tensor([leads_to(trail) for trail in trails])

        self.numbers = tensor(list(encoder.schema.features[name].values)).float()
        self.last_tokens = tensor([value[-1] for value in values])
        self.keeps = tensor([leads_to(line + value) for value in values])

        # uses[value, start, candidate]: whether the value goes on from that start with that token.
        self.uses = tensor(
            [
                [
                    [value[: len(start) + 1] == [*start, token] for token in encoder.candidates]
                    for start in starts
                ]
                for value in values
            ]
        )

    def probabilities(self, logits: Tensor) -> Tensor:
        """(rows, paths, values), from the logits after each start of a value."""
        forbidden = ~self.uses.any(0)
        chances = (
            logits.masked_fill(forbidden, -torch.inf).log_softmax(-1).masked_fill(forbidden, 0)
        )
        return torch.einsum("rpsc,vsc->rpv", chances, self.uses.float()).exp()


class Decoder:
    """Scores batches of prompts that all start with the encoder's prefix, sorted longest first."""

    @torch.inference_mode()
    def __init__(self, model: Any, encoder: Encoder, soft: bool, day_tokens: int) -> None:
        self.model = streamlined(model, encoder.candidates, encoder.overhead + day_tokens)
        self.device, self.soft = model.device, soft
        self.names = encoder.schema.names
        self.paths = SOFT_PATHS if soft else 1
        self.steps = {name: _Step(name, encoder, self.device) for name in encoder.keys}
        self.prefix = KeyValues([len(encoder.prefix)])
        self._read([self.prefix], [encoder.prefix])
        self._fed = sum(len(step.tokens) for step in self.steps.values())
        # What a row holds in memory besides its day.
        self.overhead = len(encoder.prefix) + self.paths * self._fed

    @torch.inference_mode()
    def decode(self, tails: Sequence[list[int]]) -> Tensor:
        """The (rows, features) scores of prompts."""
        readings = dict(self._search(tails, self.paths))
        columns = (readings[name] for name in self.names)
        scores = torch.stack([one.expected if self.soft else one.likeliest for one in columns], 1)
        if not all(one.expected.isfinite().all() for one in readings.values()):
            raise not_numbers()
        return scores.cpu()

    @torch.inference_mode()
    def trace(self, tails: Sequence[list[int]]) -> tuple[list[list[float]], Tensor]:
        """The likeliest scores, and the (rows, features, candidates) logits after their keys."""
        readings = dict(self._search(tails, paths=1))
        scores = torch.stack([readings[name].likeliest for name in self.names], dim=1)
        return scores.tolist(), torch.stack([one.logits for one in readings.values()], dim=1)

    def _search(self, tails: Sequence[list[int]], paths: int) -> Iterator[tuple[str, _Reading]]:
        device, rows = self.device, len(tails)
        texts = [tail[:-1] for tail in tails]
        stores = KeyValues.for_batch(list(map(len, texts)), paths * self._fed, self.prefix)
        self._read(stores, texts)

        # Each row follows one or more paths: the answers begun so far, with their probabilities.
        starts = self.prefix.capacity + torch.tensor(list(map(len, texts)), device=device)
        positions = starts.new_empty(rows, 0)
        visible = torch.empty(rows, 1, 0, dtype=torch.bool, device=device)
        token = torch.tensor([tail[-1:] for tail in tails], device=device)
        weight = torch.ones(rows, 1, device=device)
        row = torch.arange(rows, device=device)[:, None]
        for name, step in self.steps.items():
            depths = starts[:, None, None] + visible.sum(2, keepdim=True) + step.depths
            positions = torch.cat([positions, depths.flatten(1)], dim=1)
            logits = self._feed(stores, step, token, visible, positions)
            joint = weight[..., None] * step.probabilities(logits)
            weight, best = joint.flatten(1).topk(min(paths, joint[0].numel()))
            weight = weight / weight.sum(1, keepdim=True)
            parent, value = best // len(step.numbers), best % len(step.numbers)
            expected = joint.sum(1) @ step.numbers
            yield name, _Reading(step.numbers[value[:, 0]], expected, logits[:, 0, 0])

            is_parent = torch.nn.functional.one_hot(parent, joint.shape[1]).bool()
            fed = (is_parent[..., None] & step.keeps[value][:, :, None]).flatten(2)
            visible = torch.cat([visible[row, parent], fed], dim=2)
            token = step.last_tokens[value]

    def _read(self, stores: list[KeyValues], texts: Sequence[list[int]]) -> None:
        """Store the keys and values of one text for each row."""
        budget = GROUP_TOKENS["cpu" if self.device.type == "cpu" else "gpu"]
        last_layer = self.model.config.get_text_config().num_hidden_layers - 1
        rows = [(store, row) for store in stores for row in range(len(store.lengths))]
        ends = list(accumulate(map(len, texts)))
        for _, numbers in groupby(range(len(rows)), lambda number: ends[number] // budget):
            group = list(numbers)
            layout = PromptPass([rows[number] for number in group], last_layer)
            tokens = [token for number in group for token in texts[number]]
            inputs = torch.tensor([[tokens], [layout.positions()]], device=self.device)
            with suppress(AllStored):
                self._forward(inputs[0], inputs[1], layout)

    def _feed(
        self,
        stores: list[KeyValues],
        step: _Step,
        token: Tensor,
        visible: Tensor,
        positions: Tensor,
    ) -> Tensor:
        """The (rows, paths, starts, candidates) logits of one step on every path."""
        (rows, paths), size = token.shape, len(step.tokens)
        tokens = step.tokens.repeat(rows, paths, 1)
        tokens[..., 0] = token
        own = torch.block_diag(*[step.sees] * paths).expand(rows, -1, -1)
        visible = torch.cat([visible.repeat_interleave(size, dim=1), own], dim=2)
        layout = AnswerPass(stores, visible, positions)
        logits = self._forward(tokens.flatten(1), positions[:, -paths * size :], layout)
        return logits.unflatten(1, (paths, size))[:, :, -step.uses.shape[1] :].float()

    def _forward(self, tokens: Tensor, positions: Tensor, layout: object) -> Tensor:
        return self.model(
            input_ids=tokens, position_ids=positions, use_cache=False, layout=layout
        ).logits
