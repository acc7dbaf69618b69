"""Mirrors the records into MLflow: one parent run for the sweep, one child run for each trial."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from orchestrator.store.folder import CONFIG, RECORD, REPORT, RESULTS, SUMMARY, SweepFolder
from orchestrator.store.records import Record
from orchestrator.tracking.comparison import Comparison
from orchestrator.tracking.mlflow_comparison import SWEEP, Stored, mark_trials, write_headline
from orchestrator.tracking.mlflow_internals import RUN_NAME, RunChange, write_changes
from orchestrator.tracking.mlflow_model import log_bundle
from orchestrator.tracking.mlflow_store import MlflowStore
from search_spaces.documents import flattened
from trainables.criterion.recipe import POST_HOC_COMPONENT, TRAINING_COMPONENTS
from trainables.learners.trial import Ensemble
from trainables.metrics.names import with_shift_mean
from trainables.support.cache import digest

_STATUS = {"started": "RUNNING", "finished": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_TRIAL = "peacock.trial"
_REVISION = "peacock.revision"
_DIFFER_BY_TRIAL = ("components", "weighter", "options", "model", "training")
_OPEN = ""
"""The revision of a run that this launch is still writing. A closed run has its record's hash."""


class MlflowView:
    """Every method can be repeated, or cut short and repeated, without logging anything twice."""

    def __init__(
        self, folder: SweepFolder, store: MlflowStore, upload_failed: Callable[[Exception], None], is_live: bool
    ) -> None:
        """Unless the sweep ``is_live``, no run starts again, and one that has ended keeps its time."""
        self._upload_failed = upload_failed
        self._can_upload = True
        self._folder = folder
        self._identity = folder.identity()
        self._database = store.file
        self._client, self.experiment_id = store.open(self._identity.name)
        runs = {run.data.tags.get(_TRIAL): run for run in self._existing_runs()}
        self._deleted = {key for key, run in runs.items() if run.info.lifecycle_stage == "deleted"}
        self._ids = {key: run.info.run_id for key, run in runs.items()}
        self._revisions = {key: run.data.tags.get(_REVISION) or None for key, run in runs.items()}
        self._parameters = {key: run.data.params for key, run in runs.items()}
        self._trials = {
            key: Stored(run.info.run_id, run.data.tags, run.data.metrics)
            for key, run in runs.items()
            if key and key not in self._deleted
        }
        self._ended = {} if is_live else {run.info.run_id: run.info for run in runs.values() if run.info.end_time}
        self._config = folder.config()
        self._logged: dict[str, set[tuple[str, int]]] = {}
        self._unscored: set[str] = set()
        if None not in self._ids:
            self._ids[None] = self._create(self._identity.name, {})
        elif None in self._deleted:
            self._client.restore_run(self._ids[None])
        self.parent_id = self._ids[None]

    def sync(self, records: Iterable[Record]) -> None:
        """A run's revision is written last, so that it vouches for all the rest."""
        self._write([change for record in records for change in self._changes(record)])

    def begin(self) -> None:
        """The parent's parameters are the first launch's settings. Its tags hold those that have changed since."""
        self._set_status(self.parent_id, "RUNNING")
        settings = _as_text(self._config)
        params = self._new_parameters(None, settings)
        tagged = self._client.get_run(self.parent_id).data.tags
        changed = [name for name, value in settings.items() if name in tagged or self._parameters[None][name] != value]
        self._client.log_batch(self.parent_id, params=params, tags=[RunTag(name, settings[name]) for name in changed])

    def conclude(self, comparison: Comparison | None) -> str | None:
        """Log ``best/``, and give its URI. Without a comparison, an earlier study's marks stay, as its bundle does."""
        parent = self._client.get_run(self.parent_id)
        could_upload = self._can_upload
        model = self._upload(log_bundle, self._client, parent, self._folder.store)
        self._can_upload = could_upload  # the fault may be the model's own, so the report is tried all the same
        if comparison:
            self._write(mark_trials(comparison, self._trials))
            write_headline(self._client, parent, comparison, model)
        return model.artifact_location if model else None  # MLflow resolves models:/ only in its global store

    def end(self, status: str) -> None:
        """Attach the sweep's files to the parent, and close it and any run that is still open."""
        for key, revision in self._revisions.items():
            if revision == _OPEN and key not in self._deleted:
                self._set_status(self._ids[key], "KILLED")
        for name in (CONFIG, RESULTS, SUMMARY, REPORT):
            if content := self._folder.store.read(name):
                self._upload(self._client.log_text, self.parent_id, content.decode(), name)
        self._set_status(self.parent_id, status)

    def _write(self, changes: Iterable[RunChange]) -> None:
        if self._database:
            write_changes(self._database, changes)
            return
        for change in changes:
            self._write_status(change.run_id, change.status)
            self._client.log_batch(change.run_id, change.metrics, change.params, change.tags)

    def _changes(self, record: Record) -> Iterator[RunChange]:
        """A run that the user deleted in the UI stays deleted."""
        key = record.key
        revision = digest(record.model_dump(mode="json"))
        if key in self._deleted or self._revisions.get(key) == revision:
            return
        if key not in self._ids:
            links = {_TRIAL: key, "mlflow.parentRunId": self.parent_id}
            name = record.method if isinstance(record.spec, Ensemble) else f"{record.method} (seed {record.spec.seed})"
            self._ids[key] = self._create(name, links)
            self._trials[key] = Stored(self._ids[key], {RUN_NAME: name})
            self._logged[key] = set()
            self._unscored.add(key)
        run_id = self._ids[key]
        first = self._revisions.get(key) != _OPEN
        ended = record.status != "started"
        yield RunChange(
            run_id,
            status=self._new_status(run_id, _STATUS[record.status]) if first or ended else None,
            metrics=self._new_epochs(key) + self._new_scores(record),
            params=self._new_parameters(key, _trial_parameters(record, self._config)) if first else [],
            tags=[RunTag(*item) for item in {**_trial_tags(record), _REVISION: _OPEN}.items() if first or ended],
        )
        self._revisions[key] = revision if ended else _OPEN
        if ended:
            self._unscored.discard(key)
            self._logged.pop(key, None)
            self._upload(self._client.log_text, run_id, record.model_dump_json(indent=1), RECORD)
            if self._can_upload:
                yield RunChange(run_id, None, [], [], [RunTag(_REVISION, revision)])

    def _set_status(self, run_id: str, status: str) -> None:
        self._write_status(run_id, self._new_status(run_id, status))

    def _new_status(self, run_id: str, status: str) -> str | None:
        earlier = self._ended.get(run_id)
        return None if earlier and status in ("RUNNING", earlier.status) else status

    def _write_status(self, run_id: str, status: str | None) -> None:
        if status == "RUNNING":
            self._client.update_run(run_id, status)
        elif status:
            self._client.set_terminated(run_id, status)

    def _upload(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Files go to another store than metrics do. Once it has failed, it does not hold the metrics up again."""
        if self._can_upload:
            try:
                return action(*arguments)
            except Exception as error:
                self._can_upload = False
                self._upload_failed(error)
        return None

    def _create(self, name: str, tags: Mapping[str, str]) -> str:
        return self._client.create_run(self.experiment_id, None, {SWEEP: self._identity.id, **tags}, name).info.run_id

    def _existing_runs(self) -> Iterator[Run]:
        query = f"tags.`{SWEEP}` = '{self._identity.id}'"
        token = None
        while True:
            page = self._client.search_runs([self.experiment_id], query, ViewType.ALL, 500, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _new_parameters(self, key: str | None, values: Mapping[str, str]) -> list[Param]:
        known = self._parameters.get(key, {})
        self._parameters[key] = {**values, **known}
        return [Param(name, value) for name, value in values.items() if name not in known]

    def _new_epochs(self, key: str) -> list[Metric]:
        history = self._folder.history(key)
        run_id = self._ids[key]
        if key not in self._logged:  # a run from an earlier launch, which may have stopped anywhere
            names = {name for row in history for name in row} & set(self._client.get_run(run_id).data.metrics)
            self._logged[key] = {
                (m.key, m.step) for name in names for m in self._client.get_metric_history(run_id, name)
            }
        values = {(name, int(row["epoch"])): value for row in history for name, value in row.items() if name != "epoch"}
        new = [
            Metric(n, value, _now(), step) for (n, step), value in values.items() if (n, step) not in self._logged[key]
        ]
        self._logged[key].update(values)
        return new

    def _new_scores(self, record: Record) -> list[Metric]:
        """``<calibrator>/<split>/<metric>``, with the shifted splits as their mean."""
        scores = {
            f"{calibrator}/{split}/{name}": value
            for calibrator in record.calibrations
            for split, metrics in with_shift_mean(record.scores(calibrator)).items()
            if "/" not in split
            for name, value in metrics.items()
        }
        may_have_some = scores and record.key not in self._unscored
        known = self._client.get_run(self._ids[record.key]).data.metrics if may_have_some else {}
        step = record.spec.learner.epochs
        return [Metric(name, value, _now(), step) for name, value in scores.items() if known.get(name) != value]


def _now() -> int:
    return int(time.time() * 1000)


def _as_text(settings: Mapping[str, Any]) -> dict[str, str]:
    flat = flattened(settings)
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in flat.items()}


def _trial_parameters(record: Record, config: Mapping[str, Any]) -> dict[str, str]:
    spec = record.spec
    recipe = spec.learner.recipe
    active = spec.active("none")
    own = {
        **{name: name in active for name in (*TRAINING_COMPONENTS, *active)},
        "members": len(spec.trials),
        "components": spec.label("none"),
        "seed": spec.seed,
        "stage": "sweep" if record.stage == "screen" else record.stage,  # a leader goes on in the same run
        "weighter": recipe.weighter.name if recipe.weighter else "none",
        "model": spec.learner.model.name,
    }
    shared = {name: value for name, value in config.items() if name not in _DIFFER_BY_TRIAL}
    return _as_text(shared) | _as_text(own) | _as_text(spec.learner.settings)


def _trial_tags(record: Record) -> dict[str, str]:
    """What can change after training is a tag, because MLflow's parameters cannot."""
    tags = _as_text({name: calibration.part.options for name, calibration in record.calibrations.items()})
    tags |= _as_text({POST_HOC_COMPONENT: bool(record.scores(POST_HOC_COMPONENT))})
    tags |= {"method": record.method, "study": record.study, "status": record.status}
    if record.status == "failed":
        tags["failure"] = record.failures[-1].message[:1000]
    return tags
