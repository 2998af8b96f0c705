"""MLflow's tracking store and model registry."""

import random
import sys

from mlflow import MlflowClient

url = sys.argv[2].replace("postgresql:", "postgresql+psycopg2:")
client, rng = MlflowClient(url, url), random.Random(0)


def fill() -> None:
    for name in ("churn", "fraud", "demand"):
        client.create_registered_model(name)
    for number in range(30):
        experiment = client.create_experiment(f"project-{number}", tags={"team": rng.choice(["risk", "growth"])})
        for _ in range(rng.randint(2, 4)):
            run = client.create_run(experiment, tags={"mlflow.user": f"analyst{number % 12}"}).info.run_id
            client.log_param(run, "depth", rng.randint(2, 8))
            client.log_param(run, "loss", rng.choice(["l1", "l2"]))
            for step in range(3):
                client.log_metric(run, "error", rng.uniform(0.5, 1) / (step + 1), step=step)
            client.set_terminated(run, rng.choice(["FINISHED"] * 5 + ["FAILED"]))
        client.create_model_version(rng.choice(["churn", "fraud", "demand"]), f"s3://models/{run}", run)


def read() -> None:
    runs = client.search_runs([found.experiment_id for found in client.search_experiments()])
    assert len(runs) > 20
    for run in runs:
        assert client.get_run(run.info.run_id).data.params
        assert all(client.get_metric_history(run.info.run_id, key) for key in run.data.metrics)
    assert client.search_registered_models() and client.search_model_versions()


globals()[sys.argv[1]]()
