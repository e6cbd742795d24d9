"""Lays out the notices. scripts/notices runs this: notices.py WORK MUSL_COPYRIGHT RUST_LICENCE_DIRECTORY"""

import json
import re
import sys
from pathlib import Path

INTRODUCTION = "flockinit is licensed under Apache-2.0. Its binaries also contain these works.\n"
# What every binary has besides the crates of Cargo.lock, as the copyright files of Rust and musl state it.
RUNTIME = """
The Rust standard library (MIT)
  Copyright (c) The Rust Project Developers
  Copyright (c) 2014 Alex Crichton
  Copyright (c) 2016 Amanieu d'Antras
Its Unicode tables (Unicode-3.0)
  Copyright (c) 1991-2024 Unicode, Inc.
musl, in the shipped binaries (MIT)
  Copyright (c) 2005-2020 Rich Felker and other contributors
  Copyright (c) 2011 Valentin Ochs
musl's memcpy for arm (BSD-2-Clause)
  Copyright (c) 2008 The Android Open Source Project
glibc, in place of musl in a plain cargo build (LGPL-2.1-or-later)
  Copyright (c) Free Software Foundation, Inc. and other contributors
"""


# Words by which each licence's text is known. A crate that offers several is taken under the first.
LICENCES = {
    "MIT": "Permission is hereby granted",
    "BSD-3-Clause": "Redistribution and use in source and binary forms",
    "Apache-2.0": "Apache License",
}


def crates_by_text(work: Path) -> dict[tuple[str, str], list[str]]:
    """Crates with the same licence and text share an entry."""
    libraries = json.loads((work / "bundle.json").read_text())["third_party_libraries"]
    offered = {(crate["package_name"], f"v{crate['package_version']}"): crate["licenses"] for crate in libraries}
    linked = {(line.split()[0], line.split()[1]) for line in (work / "linked").read_text().splitlines()[1:]}
    groups: dict[tuple[str, str], list[str]] = {}
    for name, version in sorted(linked):
        texts = {licence["license"]: licence["text"] for licence in offered[name, version]}
        chosen = next((licence for licence, words in LICENCES.items() if words in texts.get(licence, "")), None)
        if chosen is None:
            sys.exit(f"found no licence text for {name} {version}")
        groups.setdefault((chosen, texts[chosen].strip()), []).append(name)
    return groups


def section(title: str, text: str) -> str:
    return f"\n{'=' * 80}\n{title}\n{'=' * 80}\n\n{text.strip()}\n"


def main(work: Path, musl_copyright: Path, rust_licences: Path) -> None:
    summary, texts = INTRODUCTION + RUNTIME, ""
    for (licence, text), names in crates_by_text(work).items():
        # Apache's text ends with a form that nobody has filled in.
        notices = re.findall(r"^ *(Copyright (?!\[yyyy\]).*)$", text, re.MULTILINE)
        summary += f"{', '.join(names)} ({licence})\n" + "".join(f"  {notice}\n" for notice in notices)
        texts += section(", ".join(names), text)
    texts += section("The Rust standard library", (rust_licences / "MIT.txt").read_text())
    texts += section("Its Unicode tables", (rust_licences / "Unicode-3.0.txt").read_text())
    texts += section("musl, as Debian describes it", musl_copyright.read_text())
    mit = (rust_licences / "MIT.txt").read_text()
    permission = mit[mit.index("Permission is hereby granted") :].strip()
    closing = "NOTICES.txt, in each release, has the texts of the other licences."
    (work / "licences.txt").write_text(f"{summary}\nThe MIT licence:\n\n{permission}\n\n{closing}\n")
    (work / "NOTICES.txt").write_text(summary + texts)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
