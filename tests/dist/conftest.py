import os
import shutil

import pytest

pytest.register_assert_rewrite("user")

from user import ROOT, User  # noqa: E402


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture
def builder(user):
    """A user who builds from source: unoptimised, and with the dependencies compiled only once."""
    user.env.update(
        CARGO_TARGET_DIR=str(ROOT / "target/from-source"),
        CARGO_PROFILE_RELEASE_OPT_LEVEL="0",
    )
    # Cargo goes by modification times, and would take another copy's build for this one's.
    user.run('cd "$DLFERRY" && cargo clean --release -p dlferry -p dlferry-python')
    return user


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository whose one commit is the working tree, whether or not that is committed."""
    user = User(tmp_path_factory.mktemp("git"))
    # Cargo keeps a copy for each URL and commit, so these change only when the tree does.
    folder = ROOT / "target/build/dlferry.git"
    shutil.rmtree(folder, ignore_errors=True)
    user.env.update(GIT_DIR=str(folder), GIT_CONFIG_GLOBAL=os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        identity = {"NAME": "dlferry", "EMAIL": "", "DATE": "2000-01-01T00:00:00Z"}
        user.env.update({f"GIT_{role}_{field}": value for field, value in identity.items()})
    user.run(
        """
        git init --quiet --bare
        git --work-tree "$DLFERRY" -C "$DLFERRY" add --all
        git --work-tree "$DLFERRY" commit --quiet --message "The working tree"
        """
    )
    return folder
