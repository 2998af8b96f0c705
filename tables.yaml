# The demo: a table, a history and a database. `make demo` writes their files with examples/demo_data.py.
# The penguins are by Allison Horst, Alison Hill and Kristen Gorman, under CC0. The other two are simulated.
tables:
  penguins:
    source: data/penguins.csv
    target: species
  visits:
    source: data/visits.csv
    entity: patient_id
    order_by: visited_on
databases:
  shop:
    source: data/shop.sqlite
    subject: customers
    tables:
      products: {public: true}
