"""What every page of Plait's needs: one file, no network, and users' text kept as text.

A page's template extends "base.html" and fills its `body` block. It passes data to its scripts with
the `data` macro of "data.html", and they read it with `readData` of "dom.js".
"""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

ASSETS = Path(__file__).with_name("assets")


def render_page(
    template: str | Path,
    title: str,
    *,
    styles: Sequence[str | Path] = (),
    scripts: Sequence[str | Path] = (),
    **context: object,
) -> str:
    """Files are named from `ASSETS`, or by absolute path. Scripts run in order, and share names.

    The browser is told to load nothing and to obey only these styles and scripts, so `style` and
    `on...` attributes in a template have no effect.
    """
    inlined_styles = [_asset(name) for name in ("base.css", *styles)]
    inlined_scripts = [_asset(name) for name in ("dom.js", *scripts)] if scripts else []
    policy = (
        f"default-src 'none'; style-src {_digests(inlined_styles)}; "
        f"script-src {_digests(inlined_scripts)}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    path = ASSETS / template
    page = _environment(path.parent).get_template(path.name)
    html = page.render(
        context, title=title, policy=policy, styles=inlined_styles, scripts=inlined_scripts
    )
    # A file name that is not UTF-8 holds surrogates, which could not be saved.
    return html.encode(errors="backslashreplace").decode()


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([folder, ASSETS]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _asset(name: str | Path) -> Markup:
    return Markup((ASSETS / name).read_text("utf-8"))


def _digests(texts: Sequence[str]) -> str:
    digests = (b64encode(sha256(text.encode()).digest()).decode() for text in texts)
    return " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"
