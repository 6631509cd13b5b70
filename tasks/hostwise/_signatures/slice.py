"""Gives the turns a signer, if the settings have an `identity`."""

from typing import TYPE_CHECKING

from hostwise._core.slices import Slice
from hostwise._settings.model import Settings

if TYPE_CHECKING:
    from hostwise._http.signing import Signer
    from hostwise._signatures.agent import Agent


def agent_of(settings: Settings) -> "Agent | None":
    identity = settings.identity
    if not (identity.key or identity.url or identity.other_keys):
        return None
    from hostwise._signatures.agent import load_agent  # cryptography is slow to import

    return load_agent(identity)


class Signatures(Slice):
    @classmethod
    def check(cls, settings: Settings) -> None:
        agent_of(settings)

    def signer(self) -> "Signer | None":
        agent = agent_of(self.settings)
        return agent.sign_request if agent else None


SLICE = Signatures
