"""Who plays each role of a collab stage."""

from collections.abc import Mapping
from dataclasses import dataclass

from snakelm.collab.settings import Collab
from snakelm.collab.settings.roles import Role
from snakelm.errors import SnakelmError
from snakelm.runtime.paths import slug
from snakelm.runtime.recipe import Setup
from snakelm.runtime.settings import pick
from snakelm.runtime.sources import Source, short_name

TRAINED = "trained-reflector"


@dataclass(frozen=True)
class Player:
    role: Role
    name: str
    # None if a URL serves it, or a rule trains it.
    model: Source | None = None


def player(collab: Collab, setup: Setup, name: str, given: Role | None = None) -> Player:
    """Of the role `name`, or of `given`, which the config has under that key."""
    role: Role = given or getattr(collab, name)
    source = role.model or collab.model
    if role.url:
        return Player(role, source)
    if setup.engine == "embedded" and (role.thinking is not None or role.extra_body):
        cause = "`thinking` and `extra_body` are for servers; set a `url`, or `engine: vllm`"
        raise SnakelmError(f"collab.{name}: {cause}")
    key = f"collab.{name}.model" if role.model else "collab.model"
    return Player(role, slug(short_name(source)), setup.sources.model(key, source))


def cast_of(players: Mapping[str, Player]) -> tuple[dict[str, Role], dict[str, Source]]:
    """The roles as a stage gets them, and their models. Roles with one model share its name."""
    names: dict[str, str] = {}
    roles, models = {}, {}
    for role_name, one in players.items():
        name = one.name
        if one.model:
            free = f"{name}-{role_name}" if f"model:{name}" in models else name
            name = names.setdefault(one.model.identity, free)
            models[f"model:{name}"] = one.model
        roles[role_name] = pick(Role, one.role, model=name)
    return roles, models


def gpus_of(roles: Mapping[str, Role]) -> int:
    """For one replica of each model that is not behind a URL."""
    widths: dict[str | None, int] = {}
    for role in roles.values():
        if not role.url:
            widths[role.model] = max(widths.get(role.model, 0), role.tensor_parallel)
    return sum(widths.values())
