tables:
  prices:
    source: {asset: market/prices}
    target: next_move
    synthesize: false
    predict: {time: date, horizon: 1, num_models: 2, epochs: 30}
