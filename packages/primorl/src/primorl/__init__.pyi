from .agent import Agent as Agent
from .agent import ensemble_trader as ensemble_trader
from .catalogue import agent_settings as agent_settings
from .catalogue import market_rules as market_rules
from .registration import make_market as make_market
from .training import train as train
from .vec_env import MarketVecEnv as MarketVecEnv
