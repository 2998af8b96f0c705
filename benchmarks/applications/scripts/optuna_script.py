"""Optuna's storage of studies and their trials."""

import sys

import optuna

optuna.logging.set_verbosity(optuna.logging.WARNING)
storage = optuna.storages.RDBStorage(sys.argv[2].replace("postgresql:", "postgresql+psycopg2:"))


def objective(trial: optuna.Trial) -> float:
    rate, depth = trial.suggest_float("rate", 1e-3, 1, log=True), trial.suggest_int("depth", 2, 10)
    loss = trial.suggest_categorical("loss", ["l1", "l2", "huber"])
    trial.set_user_attr("seconds", round(depth * 1.7 + rate, 2))
    return (rate - 0.1) ** 2 + abs(depth - 6) / 10 + 0.1 * (loss == "l1")


def fill() -> None:
    for number in range(60):
        name, sampler = f"churn-{number:03}", optuna.samplers.RandomSampler(number)
        optuna.create_study(storage=storage, study_name=name, sampler=sampler).optimize(objective, 2 + number % 4)


def read() -> None:
    summaries = optuna.get_all_study_summaries(storage)
    assert len(summaries) > 20
    for summary in summaries:
        study = optuna.load_study(study_name=summary.study_name, storage=storage)
        assert [trial.number for trial in study.trials] == list(range(summary.n_trials))
        assert all(trial.value is not None and trial.params for trial in study.trials)


globals()[sys.argv[1]]()
