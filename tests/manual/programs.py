"""Turns samples into commands. mk/manual.mk names the tools in the environment."""

import os
import re
import shlex
import shutil
import subprocess
from xml.sax.saxutils import quoteattr

from pages import ROOT

PATIENCE = 600


def tool(name):
    return shlex.split(os.environ[f"MANUAL_{name}"])


def run(command, folder, **options):
    """Gives what the command printed, and fails unless it succeeded."""
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE,
        **{"stderr": subprocess.PIPE, **options},
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr or ''}"
    return done.stdout


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def script(interpreter, suffix):
    def build(sample, folder):
        return [*tool(interpreter), write(folder / f"main.{suffix}", sample.code)]

    return build


def native(compiler, suffix):
    def build(sample, folder):
        source = write(folder / f"main.{suffix}", sample.code)
        run([*tool(compiler), source, "-o", "main", *tool("LINK")], folder)
        return [folder / "main"]

    return build


def rust(samples, folder):
    """One program, with a module for each sample."""
    modules = arms = ""
    for number, sample in enumerate(samples):
        modules += f"""// {sample}
            mod sample{number} {{
                {sample.code}
                pub fn run() -> std::process::ExitCode {{
                    std::process::Termination::report(main())
                }}
            }}\n"""
        arms += f'"{number}" => sample{number}::run(),\n'
    main = f"""fn main() -> std::process::ExitCode {{
        match std::env::args().nth(1).unwrap().as_str() {{ {arms} _ => unreachable!() }}
    }}"""
    run([*tool("RUSTC"), write(folder / "main.rs", modules + main), "-o", "main"], folder)
    return [folder / "main"]


def csharp(samples, folder):
    """One project. Only one file could have top-level statements, so each sample's get a method."""
    directive = re.compile(r"^using [\w.]+;$", re.MULTILINE)
    for number, sample in enumerate(samples):
        write(
            folder / f"Sample{number}.cs",
            f"""{" ".join(directive.findall(sample.code))}
            #pragma warning disable CS1998 // Most samples await nothing.
            static class Sample{number} {{ public static async Task Run() {{
            #line {sample.line + 1} "{sample.page}"
            {directive.sub("", sample.code)}
            }} }}""",
        )
    methods = ", ".join(f"Sample{number}.Run" for number in range(len(samples)))
    write(folder / "Main.cs", f"await new Func<Task>[] {{ {methods} }}[int.Parse(args[0])]();")
    return [*tool("DOTNET"), assembly(folder, tool("ASSEMBLY")[0])]


def unity(samples, folder):
    """One project, with Unity's framework and version of C#, and stand-ins for its types."""
    for number, sample in enumerate(samples):
        place = f'#line {sample.line + 1} "{sample.page}"\n'
        write(folder / f"Sample{number}.cs", place + sample.code)
    names = (re.search(r"class (\w+) : MonoBehaviour", sample.code)[1] for sample in samples)
    listed = ", ".join(f"nameof({name})" for name in names)
    write(folder / "Scripts.cs", f"class Scripts {{ public static string[] All = {{{listed}}}; }}")
    shutil.copy(ROOT / "tests/manual/Unity.cs", folder)
    settings = """<TargetFramework>netstandard2.1</TargetFramework><LangVersion>9</LangVersion>
        <ImplicitUsings>disable</ImplicitUsings><Nullable>disable</Nullable>"""
    return [*tool("MONO"), assembly(folder, tool("STANDARD_ASSEMBLY")[0], settings)]


def basic(sample, folder):
    write(folder / "Program.vb", sample.code)
    settings = "<LangVersion>latest</LangVersion><OptionStrict>On</OptionStrict>"
    return [*tool("DOTNET"), assembly(folder, tool("ASSEMBLY")[0], settings, language="vb")]


def fsharp(sample, folder):
    write(folder / "Program.fs", sample.code)
    settings, items = "<LangVersion>8</LangVersion><Nullable />", '<Compile Include="Program.fs" />'
    return [*tool("DOTNET"), assembly(folder, tool("ASSEMBLY")[0], settings, items, "fs")]


def pythonnet(sample, folder):
    write(folder / "Program.cs", sample.code)
    items = f"<Reference Include={quoteattr(tool('PYTHONNET_ASSEMBLY')[0])} />"
    return [*tool("PYTHONNET"), *tool("DOTNET"), assembly(folder, tool("ASSEMBLY")[0], items=items)]


def assembly(folder, reference, settings="", items="", language="cs"):
    """Builds the .NET sources in a folder into a program."""
    write(
        folder / "Directory.Build.props",
        f"""<Project>
          <Import Project={quoteattr(str(ROOT / "bindings/csharp/Directory.Build.props"))} />
          <PropertyGroup>
            <ArtifactsPath>$(MSBuildThisFileDirectory)built</ArtifactsPath>
          </PropertyGroup>
        </Project>""",
    )
    project = write(
        folder / f"Samples.{language}proj",
        f"""<Project Sdk="Microsoft.NET.Sdk">
          <PropertyGroup><OutputType>Exe</OutputType>{settings}</PropertyGroup>
          <ItemGroup><Reference Include={quoteattr(reference)} />{items}</ItemGroup>
        </Project>""",
    )
    run([*tool("DOTNET_BUILD"), project, "-property:RunAnalyzers=false"], folder)
    return folder / "built/bin/Samples/release/Samples.dll"


# Each of these builds one sample.
ALONE = {
    "c": native("CC", "c"),
    "cpp": native("CXX", "cpp"),
    "csharp pythonnet": pythonnet,
    "fsharp": fsharp,
    "lua": script("LUAJIT", "lua"),
    "python": script("PYTHON", "py"),
    "vb": basic,
}

# Each of these builds all its language's samples into a program that takes a sample's number.
TOGETHER = {"csharp": csharp, "csharp unity": unity, "rust": rust}
