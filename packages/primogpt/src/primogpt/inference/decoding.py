"""Reading the seven values from a model, in one short forward pass each.

The answer's keys are fed, never generated. A value may take several tokens (" -", "2"), so each
pass also feeds every possible start of a value, side by side and hidden from one another. That
gives the probability of each whole value at once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from primogpt.models.attention import Memory, adopt
from primogpt.prompts.tokens import Encoder
from qtcore.errors import InputError
from qtcore.scales import FEATURES, SCALES, Scale

# Later values depend on earlier ones, so an expected value averages over the likeliest answers.
SOFT_PATHS = 4
# The prompts of a batch go through the model in slices of about this many tokens.
# On a CPU, small slices keep the allocator from asking the system for fresh pages.
SLICE_TOKENS = {"cpu": 512, "gpu": 8_192}


class _Step:
    """The tokens fed for one feature: the last token so far, the key, and the values' starts."""

    def __init__(
        self, key: list[int], values: list[list[int]], scale: Scale, model: PreTrainedModel
    ) -> None:
        def tensor(data: object) -> Tensor:
            return torch.tensor(data, device=model.device)

        starts = sorted({tuple(value[:n]) for value in values for n in range(len(value))})
        line = [0, *key]
        trails = [line[: n + 1] for n in range(len(key))] + [line + list(start) for start in starts]

        def leads_to(trail: list[int]) -> list[bool]:
            return [trail[: len(other)] == other for other in trails]

        self.tokens = tensor([trail[-1] for trail in trails])
        self.depths = tensor([len(trail) - 1 for trail in trails])
        self.sees = tensor([leads_to(trail) for trail in trails])

        self.numbers = tensor(list(scale.values)).float()
        self.last_tokens = tensor([value[-1] for value in values])
        self.keeps = tensor([leads_to(line + value) for value in values])

        candidates = sorted({token for value in values for token in value})
        # uses[value, start, candidate]: whether the value goes on from that start with that token.
        self.uses = tensor(
            [
                [
                    [value[: len(start) + 1] == [*start, token] for token in candidates]
                    for start in starts
                ]
                for value in values
            ]
        )
        head = model.get_output_embeddings()
        self.head = head.weight[candidates].detach().float()
        self.bias = None if head.bias is None else head.bias[candidates].detach().float()

    def probabilities(self, hidden: Tensor) -> Tensor:
        """(rows, paths, values), from the hidden states of this step's tokens."""
        at_starts = hidden[:, :, -self.uses.shape[1] :].float()
        logits = torch.nn.functional.linear(at_starts, self.head, self.bias)
        forbidden = ~self.uses.any(0)
        chances = (
            logits.masked_fill(forbidden, -torch.inf).log_softmax(-1).masked_fill(forbidden, 0)
        )
        return torch.einsum("rpsc,vsc->rpv", chances, self.uses.float()).exp()


class Decoder:
    """Scores batches of prompts that all start with the encoder's prefix."""

    @torch.inference_mode()
    def __init__(self, model: PreTrainedModel, encoder: Encoder, soft: bool) -> None:
        adopt(model)
        self.model = model
        self.soft = soft
        self.paths = SOFT_PATHS if soft else 1
        self.steps = {
            name: _Step(key, encoder.values[name], SCALES[name], model)
            for name, key in encoder.keys.items()
        }
        self.prefix = Memory(len(encoder.prefix))
        self._read(self.prefix, [encoder.prefix])
        # What a row holds in memory besides its day.
        fed = sum(len(step.tokens) for step in self.steps.values())
        self.overhead = self.prefix.span + self.paths * fed

    @torch.inference_mode()
    def decode(self, tails: Sequence[list[int]]) -> Tensor:
        """The (rows, 7) scores of prompts that are sorted longest first."""
        device, rows = self.model.device, len(tails)
        memory = self.prefix.branch(rows, self.overhead + len(tails[0]))
        self._read(memory, [tail[:-1] for tail in tails])

        # Each row follows one or more paths: the answers begun so far, with their probabilities.
        lengths = torch.tensor([self.prefix.span + len(tail) - 1 for tail in tails], device=device)
        visible = torch.arange(memory.span, device=device) < lengths[:, None, None]
        token = torch.tensor([tail[-1:] for tail in tails], device=device)
        weight = torch.ones(rows, 1, device=device)
        row = torch.arange(rows, device=device)[:, None]
        scores = {}
        for name, step in self.steps.items():
            joint = weight[..., None] * step.probabilities(self._feed(memory, step, token, visible))
            weight, best = joint.flatten(1).topk(min(self.paths, joint[0].numel()))
            weight = weight / weight.sum(1, keepdim=True)
            parent, value = best // len(step.numbers), best % len(step.numbers)
            scores[name] = joint.sum(1) @ step.numbers if self.soft else step.numbers[value[:, 0]]
            if not joint.isfinite().all():
                raise InputError("The model's outputs are not numbers. Check its weights.")

            is_parent = torch.nn.functional.one_hot(parent, joint.shape[1]).bool()
            fed = (is_parent[..., None] & step.keeps[value][:, :, None]).flatten(2)
            visible = torch.cat([visible[row, parent], fed], dim=2)
            token = step.last_tokens[value]
        return torch.stack([scores[name] for name in FEATURES], dim=1).cpu()

    def _read(self, memory: Memory, texts: Sequence[list[int]]) -> None:
        """Add texts to the memory, slice by slice, dropping the rows that have ended."""
        device, offset, longest = self.model.device, memory.span, len(texts[0])
        padded = torch.tensor([text + [0] * (longest - len(text)) for text in texts], device=device)
        width = max(16, SLICE_TOKENS["cpu" if device.type == "cpu" else "gpu"] // len(texts))
        for start in range(0, longest, width):
            rows = sum(len(text) > start for text in texts)
            seen = torch.arange(offset + min(start + width, longest), device=device)
            positions = seen[offset + start :].expand(rows, -1)
            visible = seen <= positions[:1, :, None]
            self._forward(memory, padded[:rows, start : start + width], positions, visible)

    def _feed(self, memory: Memory, step: _Step, token: Tensor, visible: Tensor) -> Tensor:
        """The hidden states (rows, paths, tokens, width) of one step on every path."""
        (rows, paths), size = token.shape, len(step.tokens)
        tokens = step.tokens.repeat(rows, paths, 1)
        tokens[..., 0] = token
        positions = visible.sum(2, keepdim=True) + step.depths
        own = torch.block_diag(*[step.sees] * paths).expand(rows, -1, -1)
        visible = torch.cat([visible.repeat_interleave(size, dim=1), own], dim=2)
        hidden = self._forward(memory, tokens.flatten(1), positions.flatten(1), visible)
        return hidden.unflatten(1, (paths, size))

    def _forward(
        self, memory: Memory, tokens: Tensor, positions: Tensor, visible: Tensor
    ) -> Tensor:
        memory.advance(visible)
        return self.model.base_model(
            input_ids=tokens, position_ids=positions, use_cache=False, layout=memory
        ).last_hidden_state
