"""The crate, and `cargo install`."""

import shutil

from user import DIST, ROOT, VERSION, check_licences, documented


def test_a_project_builds_on_the_unpacked_crate(builder):
    builder.run('tar -xf "$1" -C ~', DIST / f"dlferry-{VERSION}.crate")
    crate = builder.home / f"dlferry-{VERSION}"
    assert {path.name for path in crate.iterdir() if path.is_dir()} == {"include", "src"}
    check_licences(crate, binary=False)

    builder.env["DLFERRY"] = str(crate)
    builder.run("cargo init --vcs none --name example")
    builder.write_example("rust", "src/main.rs")
    # With the same versions as the other builds, it shares their dependencies.
    shutil.copy(ROOT / "Cargo.lock", builder.work)
    builder.run(documented("cargo add"))
    with (builder.work / "Cargo.toml").open("a") as manifest:
        manifest.write('[lib]\nname = "plugin"\ncrate-type = ["cdylib"]\n')
    (builder.work / "src/lib.rs").write_text("pub use dlferry::Tensor;\n")
    builder.check_example("rust", 'cargo build --release && "$CARGO_TARGET_DIR/release/example"')

    plugin = f"{builder.env['CARGO_TARGET_DIR']}/release/libplugin.so"
    assert builder.dynamic(plugin, "SONAME") == []
    assert "NODELETE" in builder.run('readelf -d "$1"', plugin)


def test_cargo_installs_the_command_from_a_git_url(builder, repository):
    builder.env.update(DLFERRY=str(repository), CARGO_INSTALL_ROOT=str(builder.home))
    builder.run(documented("cargo install"))
    assert [path.name for path in (builder.home / "bin").iterdir()] == ["dlferry"]
    assert builder.run("~/bin/dlferry --version") == f"dlferry {VERSION}\n"
