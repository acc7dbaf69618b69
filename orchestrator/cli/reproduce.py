"""``peacock reproduce``: all the sweeps of a paper in turn, and one report over them."""

import argparse

from orchestrator.errors import DONE, FAILED
from orchestrator.executors.cluster import cluster_for_work
from orchestrator.store.folder import REPORT, TABLES, open_store
from orchestrator.terminal import say
from search_spaces.documents import assignments
from search_spaces.papers import Reproduction


def run(args: argparse.Namespace) -> int:
    only = [name.strip() for name in args.only.split(",") if name.strip()]
    reproduction = Reproduction.gather(args.paper, only, assignments(args.set), args.data, args.out, args.dry_run)
    if cluster := cluster_for_work(args):
        return cluster.submit(reproduction)
    return run_reproduction(reproduction)


def run_reproduction(reproduction: Reproduction) -> int:
    from orchestrator.papers.reproduction import check_data, describe_cost, destination, plan_sweeps
    from orchestrator.report.combined import check_destination, write_combined_report
    from orchestrator.run.flow import start  # these import PyTorch, which a usage error need not wait for

    planned = plan_sweeps(reproduction)
    place = destination(reproduction)
    check_destination(store := open_store(place))
    if reproduction.dry_run:
        print(describe_cost(planned))
        return DONE
    check_data(planned)
    failures = []
    for number, sweep in enumerate(planned, 1):
        for request in sweep.requests:
            say(f"\nSweep {number} of {len(planned)}, {sweep.name}")
            outcome = start(request)
            assert not isinstance(outcome, str)
            failures += [f"Failed in {sweep.name}: {line}" for line in outcome.failures]
    print(*dict.fromkeys(failures), write_combined_report([sweep.folder for sweep in planned], store), sep="\n")
    print(f"\nReport:  {place}/{REPORT}\nTables:  {place}/{TABLES}/\nEach sweep's folder there has its own.")
    return FAILED if failures else DONE
