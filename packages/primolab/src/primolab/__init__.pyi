from .inputs import Extensions as Extensions
from .runs import backtest_run as backtest_run
from .runs import run_study as run_study
from .study import Study as Study
from .study import load_study as load_study
from .study import parse_study as parse_study
from .tuning import tune_study as tune_study
from .workers import run_locally as run_locally
