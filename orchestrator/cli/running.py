"""The commands that run work, here or on a cluster: ``sweep``, ``reproduce``, ``check`` and ``stop``.

What needs PyTorch is imported late, so that a usage error need not wait for it.
"""

import argparse

from orchestrator.errors import DONE, FAILED
from orchestrator.executors.cluster import cluster_for_work, find_cluster
from orchestrator.store.folder import REPORT, TABLES, open_store
from orchestrator.terminal import format_table, say
from search_spaces.documents import assignments
from search_spaces.papers import Reproduction
from search_spaces.request import Request
from trainables.errors import InputError
from trainables.support.wording import counted


def sweep(args: argparse.Namespace) -> int:
    request = Request.of_flags(args.study, vars(args))
    if cluster := cluster_for_work(args):
        return cluster.submit(request)
    return run_request(request)


def run_request(request: Request) -> int:
    from orchestrator.report.terminal import format_outcome
    from orchestrator.run.flow import start

    outcome = start(request)
    if isinstance(outcome, str):
        print(outcome)
        return DONE
    print(format_outcome(outcome))
    return FAILED if outcome.failures else DONE


def reproduce(args: argparse.Namespace) -> int:
    only = [name.strip() for name in args.only.split(",") if name.strip()]
    reproduction = Reproduction.gather(args.paper, only, assignments(args.set), args.data, args.out, args.dry_run)
    if cluster := cluster_for_work(args):
        return cluster.submit(reproduction)
    return run_reproduction(reproduction)


def run_reproduction(reproduction: Reproduction) -> int:
    from orchestrator.papers.combined import check_destination, write_combined_report
    from orchestrator.papers.reproduction import destination, plan_sweeps
    from orchestrator.run.flow import start
    from orchestrator.run.reproduce import check_data, describe_cost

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


def check(args: argparse.Namespace) -> int:
    request = Request.of_flags("components", vars(args))
    if cluster := cluster_for_work(args):
        return cluster.check(request)
    return run_check(request)


def run_check(request: Request) -> int:
    from orchestrator.run.check import check as check_nodes

    findings = check_nodes(request)
    rows = [[where, finding.name, "ok" if finding.works else "FAILED", finding.detail] for where, finding in findings]
    failed = sum(not finding.works for _, finding in findings)
    print(format_table(["where", "check", "result", ""], rows, left=4))
    print(f"\n{counted(failed, 'check')} failed." if failed else "\nEverything works.")
    return FAILED if failed else DONE


def stop(args: argparse.Namespace) -> int:
    cluster = find_cluster(args)
    if cluster is None:
        raise InputError("No cluster is in use: name one with --cluster FILE. Ctrl-C stops a sweep on this machine.")
    return cluster.stop()
