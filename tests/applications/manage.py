"""A small Django project. `fill FILE` migrates and fills its database with simulated rows, and `visit FILE` uses it."""

import json
import random
import sys

import django
from django.conf import settings
from django.core.management import call_command

CONTEXT = ["template.context_processors.request", "contrib.auth.context_processors.auth"]
MIDDLEWARE = [
    "sessions.middleware.SessionMiddleware",
    "auth.middleware.AuthenticationMiddleware",
    "messages.middleware.MessageMiddleware",
]
TEMPLATES = {"APP_DIRS": True, "OPTIONS": {"context_processors": [f"django.{name}" for name in CONTEXT]}}
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[2]}},
    INSTALLED_APPS=[*(f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions")), "shop"],
    MIDDLEWARE=[f"django.contrib.{name}" for name in MIDDLEWARE],
    TEMPLATES=[TEMPLATES | {"BACKEND": "django.template.backends.django.DjangoTemplates"}],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="simulated",
    ALLOWED_HOSTS=["testserver"],
    STATIC_URL="/static/",
)
django.setup()

from django.contrib import admin  # noqa: E402
from django.contrib.auth.hashers import make_password  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.test import Client  # noqa: E402
from django.urls import path  # noqa: E402
from shop.models import Note, Order  # noqa: E402

admin.site.register([Order, Note])
urlpatterns = [path("admin/", admin.site.urls)]


def fill():
    call_command("migrate", run_syncdb=True, verbosity=0)
    rng = random.Random(0)
    for number in range(60):
        user = User.objects.create_user(f"zork{number}", f"zork{number}@zorkworks.com", "hunter2")
        order = Order.objects.create(user=user, status=rng.choice(["open", "paid"]), total=rng.randrange(900) / 4)
        Note.objects.create(about=rng.choice([user, order]), link=f"https://zorkworks.com/tickets/{number}")
    Client().force_login(user)
    return make_password("developer")


def visit():
    call_command("migrate", check_unapplied=True)
    for row in (row for model in (User, Order, Note) for row in model.objects.all()):
        row.full_clean()
    client, pages = Client(), ["/admin/"]
    for model in (User, Order, Note):
        start = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        pages += [start, f"{start}{model.objects.first().pk}/change/"]
    return {
        "real password works": any(user.check_password("hunter2") for user in User.objects.all()),
        "login": client.post("/admin/login/", {"username": "developer", "password": "developer"}).status_code,
        "pages": sorted({client.get(page).status_code for page in pages}),
        "notes are about": sorted({type(note.about).__name__ for note in Note.objects.all()}),
    }


print(json.dumps(globals()[sys.argv[1]]()))
