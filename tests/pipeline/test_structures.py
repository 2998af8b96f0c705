"""PostgreSQL's structured types go through a run, and into a destination that has every constraint on."""

import yaml

from tests.databases import served
from tests.workspace import command

SOURCE = """
create table bookings (
    id int primary key, ip inet not null, network cidr not null, device macaddr, place point not null,
    during tstzrange not null check (not isempty(during)), nights daterange, seats int4range not null,
    tags text[] not null, scores int[], details jsonb not null, password varchar(20) not null, code text unique);
select setseed(0);
insert into bookings select i, '81.2.0.0'::inet + i / 10, network(set_masklen('81.0.0.0'::inet + 256 * i, 24)),
    ('3c:22:fb:00:00:' || lpad(to_hex(i), 2, '0'))::macaddr, point(round(random() * 90), round(random() * 90)),
    tstzrange(start, start + interval '30 minutes' * (1 + i % 4)),
    case when i % 3 > 0 then daterange(start::date, case when i % 5 > 0 then start::date + 1 + i % 7 end) end,
    int4range(i % 9, i % 9 + 1 + i % 2), (array['eu', 'a "b"', 'vip'])[1:i % 4], array[i % 7, null],
    jsonb_build_object('guest', 'zorkowski' || i || '@corp.test', 'paid', i % 2 = 0),
    md5(i::text)::varchar(20), 'c' || i
from (select i, timestamptz '2024-01-01 00:00+00' + interval '1 hour' * floor(random() * 5000) as start
    from generate_series(1, 120) i) as drawn
"""


def test_each_type_is_copied_as_a_valid_value_of_it(tmp_path):
    told = {"password": {"value": "!"}, "code": {"template": "B-{id}"}}
    options = {"timesteps": 2, "components": 1, "candidates": 1, "xgboost_params": {"n_estimators": 2}, "n_jobs": 1}
    job = {
        "source": {"url_env": "SOURCE"},
        "tables": {"bookings": {"columns": told}},
        "synthesize": options | {"to": {"url_env": "STAGING"}, "holdout": 0},
        "checks": {"undecided": "send"},
    }
    (tmp_path / "tables.yaml").write_text(yaml.safe_dump({"databases": {"hotel": job}}))
    with served("postgres", tmp_path, "SOURCE", "STAGING") as (source, staging):
        source.execute(SOURCE)
        printed = command("run", tmp_path / "tables.yaml")
        assert printed.exit_code == 0, printed.output
        holds = """ip << '10.0.0.0/8' and network << '10.0.0.0/8' and device::text like '02:%' and place[0] < 100
            and upper(during) - lower(during) <= '3 hours' and tags <@ array['eu', 'a "b"', 'vip'] and scores[2] is null
            and details->>'guest' like '%@example.%' and jsonb_typeof(details->'paid') = 'boolean'
            and password = '!' and code = 'B-' || id and not isempty(seats) and isempty(nights) is not true"""
        assert staging.value(f"select count(*) from bookings where {holds}") == 120, printed.output
        assert staging.value("select count(*) from bookings where upper_inf(nights)") > 0
        assert staging.value("select count(distinct during) from bookings") > 100
