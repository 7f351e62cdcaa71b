-- A session is written 2024-01-31, and a moment in UTC. Shares are negative for a sale or a short.

-- A row when the account starts, and one for each move to another run or broker. The last holds.
CREATE TABLE mandates (
    number INTEGER PRIMARY KEY,
    recorded_at TEXT NOT NULL,
    source TEXT NOT NULL,  -- the run folder
    copy TEXT NOT NULL,  -- the account's own copy of it
    strategy TEXT NOT NULL,
    seed INTEGER,
    broker TEXT NOT NULL,
    max_order_value REAL,
    account_id TEXT NOT NULL,
    cash REAL NOT NULL,  -- that the account started with
    backtest TEXT NOT NULL,  -- JSON: the strategy's returns in the run
    training TEXT NOT NULL  -- JSON: each input's mean and mean square on each day of training
);

CREATE TABLE decisions (
    session TEXT PRIMARY KEY,
    mandate INTEGER NOT NULL REFERENCES mandates,
    made_at TEXT NOT NULL,
    replayed INTEGER NOT NULL,
    seeds TEXT NOT NULL,  -- JSON, as are the next five
    notes TEXT NOT NULL,
    files TEXT NOT NULL,  -- those given in place of the study's own
    seen TEXT NOT NULL,  -- each ticker's last price, indicators, news and context
    inputs TEXT NOT NULL,  -- their mean and mean square over the tickers
    trained_through TEXT,
    scored BLOB  -- Parquet: the features that this step scored
);

-- `price` is a close of the bar `priced_on` in the shares of its row, and `price_1` and `price_2`
-- those of the two bars before. They show by how much a vendor has re-adjusted its prices since.
CREATE TABLE orders (
    session TEXT NOT NULL REFERENCES decisions,
    ticker TEXT NOT NULL,
    wanted REAL NOT NULL,  -- what the ledger is handed
    shares REAL NOT NULL,  -- what would fill at the last prices; a broker is sent this
    value REAL NOT NULL,
    position REAL NOT NULL,
    target_weight REAL NOT NULL,
    priced_on TEXT, price REAL, price_1 REAL, price_2 REAL,
    PRIMARY KEY (session, ticker)
) WITHOUT ROWID;

-- The account at a close. The events "start", "move" and "accept" come between two sessions.
CREATE TABLE books (
    number INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    event TEXT NOT NULL,
    cash TEXT NOT NULL,  -- JSON by account, as is the interest
    interest TEXT NOT NULL,
    others TEXT NOT NULL  -- JSON: the accepted positions at the broker that the run does not trade
);

CREATE TABLE positions (
    book INTEGER NOT NULL REFERENCES books,
    ticker TEXT NOT NULL,
    shares REAL NOT NULL,
    traded REAL NOT NULL,
    fill_price REAL NOT NULL,
    fee REAL NOT NULL,
    modelled REAL NOT NULL,  -- what the ledger trades, at which price and for which fee
    modelled_price REAL NOT NULL,
    modelled_fee REAL NOT NULL,
    priced_on TEXT, price REAL, price_1 REAL, price_2 REAL,
    PRIMARY KEY (book, ticker)
) WITHOUT ROWID;

-- An order for the broker, which is written here before it is sent, and how it ended.
CREATE TABLE tickets (
    id TEXT PRIMARY KEY,
    session TEXT NOT NULL REFERENCES decisions,
    ticker TEXT NOT NULL,
    shares REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE outcomes (
    id TEXT PRIMARY KEY REFERENCES tickets,
    status TEXT NOT NULL,
    filled REAL NOT NULL,
    price REAL NOT NULL,
    reason TEXT NOT NULL
) WITHOUT ROWID;
