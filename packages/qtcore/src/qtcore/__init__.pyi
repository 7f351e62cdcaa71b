from .clock import Clock as Clock
from .errors import InputError as InputError
from .reading import read_features as read_features
from .reading import read_news as read_news
from .reading import read_prices as read_prices
from .scales import FEATURES as FEATURES
from .scales import SCALES as SCALES
from .writing import write_table as write_table
