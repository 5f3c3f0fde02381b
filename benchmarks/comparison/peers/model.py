"""transformers' layers, as a whole model or as one stage of a pipeline."""

import torch
import transformers

from comparison.peers import job


def load() -> torch.nn.Module:
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        job.MODEL, dtype=torch.float32, experts_implementation="grouped_mm"
    )
    # Weights that stay in the mapped file are unaligned, and not in huge pages.
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
    return model.train()


def cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def balance_loss(logits: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    """Baton's, for one layer. transformers' own pools the layers, which is another function."""
    experts = logits.shape[1]
    shares = (chosen.view(-1, 1) == torch.arange(experts)).float().mean(0)
    return job.BALANCE_LOSS * experts * (shares * logits.softmax(-1).mean(0)).sum()


class Stage(torch.nn.Module):  # type: ignore[misc]
    """Calls the layers with no mask, so that attention takes its causal path."""

    def __init__(self, model: torch.nn.Module, index: int = 0, stages: int = 1) -> None:
        super().__init__()
        body = model.model
        count = len(body.layers) // stages
        self.embedding = body.embed_tokens if index == 0 else torch.nn.Identity()
        self.layers = body.layers[index * count : (index + 1) * count]
        self.head = torch.nn.Sequential(*([body.norm, model.lm_head] * (index == stages - 1)))
        self.rotation = body.rotary_emb(torch.empty(0), torch.arange(job.SEQUENCE)[None])

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = self.embedding(inputs)
        for layer in self.layers:
            hidden = layer(hidden, position_embeddings=self.rotation)
        return self.head(hidden)


class Losses(torch.nn.Module):  # type: ignore[misc]
    """A whole model with its cross-entropy and its balance loss, so that they compile as one."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.stage = Stage(model)
        self.balance_losses: list[torch.Tensor] = []
        if job.BALANCE_LOSS:
            for layer in self.stage.layers:
                layer.mlp.gate.register_forward_hook(self._note_routing)

    def _note_routing(self, _gate: object, _inputs: object, routing: list[torch.Tensor]) -> None:
        logits, _, chosen = routing
        self.balance_losses.append(balance_loss(logits, chosen))

    def forward(self, samples: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the loss to minimize, and its language-model part."""
        lm_loss = cross_entropy(self.stage(samples[:, :-1]), samples[:, 1:])
        loss = sum(self.balance_losses, lm_loss)
        self.balance_losses.clear()
        return loss, lm_loss.detach()
