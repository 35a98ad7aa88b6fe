"""GRPO written the plain way, on transformers' own attention, to check the trainer against."""

import random

import torch
from transformers import AutoModelForCausalLM

from snakelm.llm.engine import Generation
from snakelm.train.episodes import Episode, Segment


def plain_model(folder, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


def padded(segments):
    """Ids, which are real, which are trained, and the sampler's log-probabilities."""
    shape = len(segments), max(len(segment.tokens) for segment in segments)
    ids, real, trained, old = (torch.zeros(shape, dtype=kind) for kind in (int, int, float, float))
    for row, segment in enumerate(segments):
        ids[row, : len(segment.tokens)] = torch.tensor(segment.tokens)
        real[row, : len(segment.tokens)] = 1
        trained[row, segment.trained] = 1
        old[row, segment.trained] = torch.tensor(segment.logprobs, dtype=float)
    return ids, real, trained[:, 1:].float(), old[:, 1:].float()


def scored(model, ids, real, temperature=1.0):
    logprobs = (model(ids, attention_mask=real).logits[:, :-1].float() / temperature).log_softmax(
        -1
    )
    return logprobs.gather(2, ids[:, 1:, None])[..., 0], -(logprobs.exp() * logprobs).sum(-1)


def naive_loss(model, episodes, advantages, settings, reference=None):
    total = 0
    for episode, advantage in zip(episodes, advantages, strict=True):
        ids, real, trained, old = (tensor.to(model.device) for tensor in padded(episode.segments))
        new, entropy = scored(model, ids, real, settings.temperature)
        ratio = ((new - old) * trained).exp()
        loss = torch.max(
            -advantage * ratio,
            -advantage * ratio.clamp(1 - settings.clip_low, 1 + settings.clip_high),
        )
        if advantage < 0:
            loss = loss.clamp(max=-advantage * settings.dual_clip)
        loss = loss - settings.entropy_bonus * entropy
        if reference:
            drift = scored(reference, ids, real, settings.temperature)[0].detach() - new
            loss = loss + settings.kl_weight * (drift.exp() - drift - 1)
        total = total + (loss * trained).sum() / trained.sum()
    return total / len(episodes)


def random_episodes(model, count, noise, temperature=1.0, segments=2):
    """Episodes with shared openings and repeats, sampled `noise` away from `model`."""
    draws = random.Random(0)

    def tokens(most):
        return draws.choices(range(2, 6), k=draws.randint(1, most))

    openings = [[7] * 20 + tokens(30) for _ in range(2)]
    episodes = []
    for number in range(count):
        episode = Episode([], reward=draws.random())
        for _ in range(draws.randint(1, segments)):
            segment = Segment(list(openings[number % 2]))
            for _ in range(draws.randint(1, 3)):
                reply = tokens(5)
                segment.add_reply(Generation(reply, [0.0] * len(reply)))
                segment.tokens += tokens(25)
            with torch.no_grad():
                ids, real, *_ = padded([segment])
                true = scored(model, ids.to(model.device), real.to(model.device), temperature)[0][0]
            segment.logprobs = [
                float(true[at - 1]) + draws.gauss(0, noise) for at in segment.trained
            ]
            episode.segments.append(segment)
        episodes.append(episode)
    return [*episodes[:-1], episodes[0]]


def gradient_of(learner, episodes, advantages):
    """The learner's loss and gradient, taken just before the optimiser would use them."""
    gradients = {}

    def keep(*_):
        gradients.update(
            {
                name: p.grad.clone()
                for name, p in learner.policy.lm.named_parameters()
                if p.grad is not None
            }
        )

    learner.trainer.optimiser.register_step_pre_hook(keep)
    return learner.update(episodes, advantages, check=False), gradients
