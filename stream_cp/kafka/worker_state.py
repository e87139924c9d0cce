"""What a worker keeps from one session to the next, and how it shows that to the outside."""

from collections.abc import Container
from dataclasses import dataclass, field

from stream_cp.config.schema import Config
from stream_cp.engine.operator import WarmStart
from stream_cp.engine.stats import Stats
from stream_cp.kafka.admission.trial import Trial
from stream_cp.kafka.clients.interface import Client
from stream_cp.kafka.health import Health, RestoreProgress
from stream_cp.kafka.messages import Messages
from stream_cp.kafka.pace import Pace
from stream_cp.kafka.state.cache import Cache
from stream_cp.kafka.task import PartitionTask
from stream_cp.kafka.thresholds import Threshold
from stream_cp.kafka.topics import Topics
from stream_cp.kafka.unmatched import why_unmatched
from stream_cp.kafka.verdicts import JobVerdict, VerdictBudget
from stream_cp.monitoring.metrics import Metrics


@dataclass
class WorkerState:
    """The tasks, and all else that outlasts a session, so that an error does not cost a full restore."""

    config: Config
    client: Client
    metrics: Metrics
    health: Health
    messages: Messages
    trial: Trial
    cache: Cache
    restore_progress: RestoreProgress
    # The scores from `--warm-start`, for pools that are empty.
    warm_start: WarmStart | None
    tasks: dict[int, PartitionTask] = field(default_factory=dict)
    pace: Pace = field(default_factory=Pace)
    has_connected: bool = False
    # As they were last found.
    topics: Topics | None = None
    # Those of the tasks that are served. Another thread reads this list, so it is replaced and never changed.
    thresholds: list[Threshold] = field(default_factory=list)
    job_verdict: JobVerdict = field(default_factory=JobVerdict)
    _verdict_budget: VerdictBudget = field(default_factory=VerdictBudget)

    def new_task(self, number: int, topics: Topics) -> PartitionTask:
        return PartitionTask(number, self.config, topics, self.metrics, self.messages, self.cache, self.trial)

    def keep_tasks(self, numbers: Container[int]) -> None:
        """Closes all the others."""
        for number in [each for each in self.tasks if each not in numbers]:
            self.tasks.pop(number).changelog.close()

    def served(self) -> list[PartitionTask]:
        """The tasks whose state is restored."""
        return [task for task in self.tasks.values() if task.inbox]

    def stop_serving(self) -> None:
        for task in self.tasks.values():
            task.stop()
        self.refresh()
        self.health.progress.move_to([])
        self.restore_progress.show({})

    def show_gauges(self) -> dict[int, Stats]:
        stats = {task.number: task.operator.stats() for task in self.served()}
        self.metrics.show(stats)
        return stats

    def refresh(self) -> None:
        """Updates the gauges, the findings and the thresholds, and warns of bad input."""
        stats, served = self.show_gauges(), self.served()
        self._verdict_budget.update([task.verdict for task in served])
        for task in served:
            task.verdict.log_changes()
            task.note_verdict()
            task.refresh_thresholds()
        of_the_job = self.job_verdict.update({task.number: task.verdict for task in served}, stats)
        findings: dict[int | str, Container[str]] = {task.number: task.verdict.findings for task in served}
        if of_the_job and self.tasks[0].verdict.brief:
            findings["all"] = {each.code for each in of_the_job.findings}
        self.metrics.show_verdict(of_the_job)
        self.metrics.show_findings(findings)
        self.thresholds = [each for task in served for each in task.thresholds.current.values()]
        self.health.warn_of_bad_input(stats.values(), lambda: why_unmatched(served))
