"""The programs of the stand-in host. The engine itself is imported late, so that `--help` is instant."""

import argparse
import sys

from tests.standin.arguments import add_latency_flags, add_serve_flags, parse
from tests.standin.options import Options, versions


def vllm(home):
    options = Options.load(home)
    parser = argparse.ArgumentParser(prog="vllm", description="vLLM CLI")
    if options.is_plugin or options.minor >= 19:
        parser.add_argument("-v", "--version", action="version", version=versions(options)["vllm"])
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve")
    serve.add_argument("model_tag", nargs="?" if options.is_plugin else None)
    add_serve_flags(serve, options)
    if options.is_plugin or options.minor >= 22:
        benchmarks = commands.add_parser("bench").add_subparsers(dest="benchmark", required=True)
        add_latency_flags(benchmarks.add_parser("latency"), options)
    args = parse(parser, sys.argv[1:])
    if args.command == "serve":
        args.model = args.model_tag or args.model
    _start(home, options, "serve" if args.command == "serve" else "latency", args)


def api_server(home):
    options, parser = Options.load(home), argparse.ArgumentParser()
    add_serve_flags(parser, options)
    _start(home, options, "serve", parse(parser, sys.argv[1:]))


def benchmark_latency(home):
    options, parser = Options.load(home), argparse.ArgumentParser()
    if options.is_plugin:
        sys.exit("DEPRECATED: This script has been moved to the vLLM CLI. Use: vllm bench latency")
    add_latency_flags(parser, options)
    _start(home, options, "latency", parse(parser, sys.argv[1:]))


def _start(home, options, command, args):
    from tests.standin.process import Process

    process = Process(home, options, command)

    from tests.standin.engine import run

    run(process, args)
