"""Assets, checks, schedules and sensors: the only code that imports Dagster."""
