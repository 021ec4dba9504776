from tunewright.cli.app import app

app(prog_name="tunewright")
