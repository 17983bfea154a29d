"""`make install` and the tarball, used through pkg-config and CMake."""

import shutil

import pytest
from user import PROFILE, ROOT, TOOLS, VERSION, blocks, check_licences, documented

BUILT = ROOT / "target" / ("debug" if PROFILE == "dev" else PROFILE)


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(str(path.relative_to(folder)) for path in found)


@pytest.mark.parametrize("install", [" install PREFIX", "tar -xf"])
def test_programs_link_through_pkg_config(user, install):
    user.run(documented(install))
    prefix = user.home / ".local"
    user.write_example("c", "main.c")
    user.write_example("cpp", "main.cpp")
    assert user.run(documented("pkg-config") + "pkg-config --modversion dlferry") == VERSION + "\n"
    user.check_example("c", "./main")
    user.check_example("cpp", "./main-cpp")
    assert "libdlferry.so.1" in user.dynamic("main", "NEEDED")
    assert f"libdlferry.so.1 => {prefix}/" in user.run("ldd main")
    assert user.run("~/.local/bin/dlferry --version") == f"dlferry {VERSION}\n"
    assert "libdlferry.so.1" not in user.dynamic(prefix / "bin/dlferry", "SONAME")
    check_licences(prefix / "share/doc/dlferry")

    (prefix / "include/other.h").touch()
    user.run(documented("uninstall"))
    assert files(prefix) == ["include/other.h"]
    assert not list(prefix.rglob("*dlferry*"))
    user.check_example("c", "./main-static")


def test_the_tarball_runs_on_glibc_2_17(user):
    user.run(documented("tar -xf"))
    user.check_portable(user.home / ".local/lib/libdlferry.so.1")
    user.check_portable(user.home / ".local/bin/dlferry")
    old = TOOLS / "portable/x86_64-conda-linux-gnu/sysroot/lib64"
    command = '"$1"/ld-2.17.so --library-path "$1:$2" ~/.local/bin/dlferry stats "$3"'
    sample = ROOT / "tests/data/files/deflated.npz"
    expected = user.run('~/.local/bin/dlferry stats "$1"', sample)
    assert user.run(command, old, TOOLS / "portable/lib", sample) == expected != ""


def test_cmake_finds_both_libraries(user):
    user.run(documented(" install PREFIX"))
    user.write_example("cpp", "main.cpp")
    user.write_example("c", "main.c")
    (project,) = blocks("docs/install.md", "cmake")
    (user.work / "CMakeLists.txt").write_text(f"""{project}
        enable_language(C)
        add_executable(static main.c)
        target_link_libraries(static PRIVATE dlferry::static)
        find_package(dlferry 0.0.1 REQUIRED)
        find_package(dlferry {VERSION} EXACT REQUIRED)
        foreach(wanted 999 0.0.1...<{VERSION})
          find_package(dlferry ${{wanted}} QUIET)
          if(dlferry_FOUND)
            message(FATAL_ERROR "{VERSION} was taken for ${{wanted}}")
          endif()
        endforeach()
    """)
    user.run(documented("cmake"))
    user.check_example("cpp", "build/main")
    shutil.rmtree(user.home / ".local")
    user.check_example("c", "build/static")


@pytest.mark.parametrize("libdir", ["lib/x86_64-linux-gnu", "/opt/it's a prefix/lib"])
def test_a_staged_tree_with_spaces_works_after_a_move(user, libdir):
    make = 'make -C "$DLFERRY" "$1" DESTDIR="$PWD/a stage" PREFIX="/opt/it\'s a prefix" LIBDIR="$2"'
    user.run(make, "install", libdir)
    shutil.copytree(user.work / "a stage/opt/it's a prefix", user.work / "moved on", symlinks=True)
    user.run(make, "uninstall", libdir)
    assert files(user.work / "a stage") == []

    user.write_example("c", "main.c")
    (user.work / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.13)
        project(example C)
        set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
        find_package(dlferry REQUIRED)
        add_executable(main main.c)
        target_link_libraries(main PRIVATE dlferry::dlferry)
    """)
    user.run('cmake -S . -B build -DCMAKE_PREFIX_PATH="$PWD/moved on" && cmake --build build')
    user.check_example("c", "build/main")
    user.env["PKG_CONFIG_PATH"] = str(next(user.work.glob("moved on/**/pkgconfig")))
    user.check_example("c", 'eval "cc main.c $(pkgconf --cflags --libs dlferry)" && ./a.out')

    # The older program does not escape a space in its own folder.
    (user.work / "moved on").rename(user.work / "plain")
    user.env["PKG_CONFIG_PATH"] = str(next(user.work.glob("plain/**/pkgconfig")))
    user.check_example("c", "cc main.c $(pkg-config --cflags --libs dlferry) && ./a.out")


def test_sudo_installs_for_a_distribution_without_cargo(user):
    user.env["SUDO_USER"] = "someone"
    user.run('umask 077; make -C "$DLFERRY" install CARGO=false PREFIX=/usr DESTDIR="$PWD/stage"')
    usr = user.work / "stage/usr"
    assert (usr / "lib/libdlferry.so.1").read_bytes() == (BUILT / "libdlferry.so").read_bytes()
    assert "rpath" not in (usr / "lib/pkgconfig/dlferry.pc").read_text()
    assert all(path.stat().st_mode & 0o004 for path in usr.rglob("*"))


def test_a_clone_under_a_path_with_spaces_installs_what_was_built(user, repository):
    user.run('git clone --quiet "$1" "a clone"', repository)
    install = 'SUDO_USER=someone make -C "a clone" install PREFIX="$HOME"'
    assert "run make first" in user.refusal(install)
    assert files(user.home) == []
    (user.work / "a clone/target").symlink_to(ROOT / "target")
    user.run(install)
    assert user.run("~/bin/dlferry --version") == f"dlferry {VERSION}\n"


def test_a_relative_prefix_is_refused(user):
    message = user.refusal('make -C "$DLFERRY" install PREFIX=here DESTDIR="$PWD/"')
    assert 'PREFIX is "here"; it must be an absolute path' in message
    assert files(user.work) == []


def test_a_program_linked_in_the_build_folder_runs(user):
    user.write_example("c", "main.c")
    user.run('cc main.c -I"$DLFERRY/include" -L"$1" -Wl,-rpath,"$1" -ldlferry', BUILT)
    user.check_example("c", "./a.out")
