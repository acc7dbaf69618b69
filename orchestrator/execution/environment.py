"""Settings that Ray reads when it is imported. Call ``configure`` before that."""

import os
import secrets


def joined_address() -> str | None:
    """The existing cluster to join, or ``None`` for a private local Ray."""
    address = os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def configure() -> None:
    os.environ.update(
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_GLOBAL_CHECKPOINT_S="86400",  # the records replace Tune's snapshots
        TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S="86400",
    )
    if joined_address() is None:
        os.environ.update(
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, this binds everything to loopback
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
        )
