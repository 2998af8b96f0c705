"""JupyterHub's users, groups, roles, servers and tokens."""

import random
import sys
from datetime import datetime, timedelta

from faker import Faker
from jupyterhub import orm, roles, scopes

db = orm.new_session_factory(sys.argv[2].replace("postgresql:", "postgresql+psycopg2:"))()
fake, rng = Faker(), random.Random(0)
fake.seed_instance(0)


def fill() -> None:
    for role in roles.get_default_roles():
        roles.create_role(db, role)
    groups = [orm.Group(name=name) for name in ("physics", "biology", "staff")]
    db.add_all(
        [*groups, orm.OAuthClient(identifier="jupyterhub", secret="", redirect_uri="", description="JupyterHub")]
    )
    for number in range(150):
        created = datetime(2024, 1, 1) + timedelta(seconds=rng.randrange(10**7))
        times = {"created": created, "last_activity": created + timedelta(seconds=rng.randrange(10**7))}
        db.add(user := orm.User(name=fake.unique.user_name(), admin=number < 3, **times))
        user.groups.append(rng.choice(groups))
        db.add(orm.Spawner(user=user, name="", user_options={"profile": rng.choice(["small", "gpu"])}, state={}))
        db.commit()
        roles.assign_default_roles(db, user)
        if rng.random() < 0.5:
            user.new_api_token(note="Requested via api")
    db.commit()


def read() -> None:
    users = db.query(orm.User).all()
    assert len(users) > 20
    for user in users:
        assert orm.User.find(db, user.name) is user and scopes.get_scopes_for(user)
        assert all(isinstance(spawner.user_options, dict) for spawner in user.orm_spawners.values())
    assert all(scopes.get_scopes_for(token) for token in db.query(orm.APIToken))
    db.commit = db.flush  # Nothing is left behind.
    db.add(developer := orm.User(name="developer", admin=True))
    roles.assign_default_roles(db, developer)
    assert orm.APIToken.find(db, developer.new_api_token()).user is developer


globals()[sys.argv[1]]()
