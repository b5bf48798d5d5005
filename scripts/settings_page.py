"""Print docs/settings.md, whose tables come from the code. A test keeps the page up to date."""

import json

import typer.main
from pydantic import BaseModel

from intently.cli.main import app
from intently.config.settings import Settings
from intently.config.training import Config

PAGE = """\
# Commands and settings

## Commands

`intently COMMAND --help` lists a command's options. A mistake gives one message on standard error
and a non-zero exit.

| Command | Does |
|---|---|
{commands}

## Variables

An option of the same name, such as `--port`, comes before its variable.

| Variable | Default | Meaning |
|---|---|---|
{variables}

## Training settings

`train`, `evaluate` and `pretrain` take these as `--set fit.epochs=8`, or from a TOML file with
`--config`. `--set` comes before the file, the file before the [preset](model.md#presets), and the
preset before [what follows from the data](model.md#training) and the defaults here.

```toml
[fit]
epochs = 8
```

| Setting | Default | Meaning |
|---|---|---|
{training}
"""


def rows(model, name_of):
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from rows(
                type(field.default), lambda inner, name=name: name_of(f"{name}.{inner}")
            )
        else:
            shown = json.dumps(field.default, default=str).strip('"')
            default = "" if field.default is None else f"`{shown}`"
            yield f"| `{name_of(name)}` | {default} | {field.description.removesuffix('.')} |"


def page():
    commands = typer.main.get_command(app).commands
    return PAGE.format(
        commands="\n".join(
            f"| `{n}` | {c.help.removesuffix('.')} |" for n, c in commands.items() if not c.hidden
        ),
        variables="\n".join(rows(Settings, lambda name: f"INTENTLY_{name.upper()}")),
        training="\n".join(rows(Config, str)),
    )


if __name__ == "__main__":
    print(page(), end="")
