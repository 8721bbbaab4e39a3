from argparse import Namespace

from scalecat.api.jobs.ingest import ingest
from scalecat.cli.console import Result
from scalecat.cli.info import describe_corpus
from scalecat.cli.job_arguments import inputs_of, running_of

describe = describe_corpus


def run(args: Namespace) -> Result:
    return ingest(inputs_of(args), args.output, running_of(args))
