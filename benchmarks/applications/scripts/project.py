"""What the Django scripts share: settings, users, and a visit to the pages. It is also their project's own app."""

import random
import sys
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django
from django.conf import settings
from faker import Faker

CONTRIB = ["admin", "auth", "contenttypes", "sessions", "messages", "staticfiles", "sites"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
FAKE, RANDOM = Faker(), random.Random(0)
FAKE.seed_instance(0)
urlpatterns: list[object] = []


def set_up(apps: list[str], middleware: Iterable[str] = (), processors: Iterable[str] = (), **others: object) -> None:
    url = urlsplit(sys.argv[2])
    database = {"NAME": url.path[1:], "USER": url.username, "PASSWORD": url.password, "HOST": url.hostname}
    templates = {"APP_DIRS": True, "OPTIONS": {"context_processors": [*PROCESSORS, *processors]}}
    settings.configure(
        DATABASES={"default": database | {"PORT": url.port, "ENGINE": "django.db.backends.postgresql"}},
        INSTALLED_APPS=[*(f"django.contrib.{name}" for name in CONTRIB), *apps, "project"],
        MIDDLEWARE=[*MIDDLEWARE, *middleware],
        TEMPLATES=[templates | {"BACKEND": "django.template.backends.django.DjangoTemplates"}],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        EMAIL_BACKEND="django.core.mail.backends.locmem.EmailBackend",
        **{"ROOT_URLCONF": "project", "SECRET_KEY": "simulated", "SITE_ID": 1, "ALLOWED_HOSTS": ["*"]},
        **{"STATIC_URL": "/static/", "DEFAULT_AUTO_FIELD": "django.db.models.AutoField"} | others,
    )
    django.setup()


def moment(after: datetime = datetime(2023, 1, 1, tzinfo=UTC), days: int = 600) -> datetime:
    return after + timedelta(seconds=RANDOM.randrange(days * 86_400))


def new_users(count: int) -> list:
    """Simulated users, of whom the first three are superusers."""
    from django.contrib.auth.models import User

    users = []
    for number in range(count):
        first, last = FAKE.first_name(), FAKE.last_name()
        login, rights = f"{first}.{last}{number}".lower(), dict.fromkeys(["is_staff", "is_superuser"], number < 3)
        names = {"first_name": first, "last_name": last, "date_joined": moment()}
        users.append(
            User.objects.create_user(login, f"{login}@{FAKE.domain_name()}", FAKE.password(), **names, **rights)
        )
    return users


def admin_pages() -> list[str]:
    """The list of each model in the admin, and the pages of a few of its rows."""
    from django.contrib import admin
    from django.contrib.admin.utils import quote

    pages = ["/admin/"]
    for model in admin.site._registry:
        start = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        pages += [start, *(f"{start}{quote(row.pk)}/change/" for row in model.objects.all()[:2])]
    return pages


def visit(pages: list[str]) -> None:
    """Log in as a new developer, open the pages, validate rows of each model, and exit 1 if anything fails.

    The first visit, which is to the source, records the errors that the application's own rows have. They do not count.
    """
    from django.apps import apps
    from django.contrib.auth.models import User
    from django.core.exceptions import ValidationError
    from django.core.management import call_command
    from django.db import transaction
    from django.test import Client

    faults = Counter[str]()
    call_command("migrate", check_unapplied=True)
    for model in (model for model in apps.get_models() if model._meta.managed):
        for row in model._base_manager.all()[:100]:
            try:
                row.full_clean()
            except ValidationError as error:
                errors = ((field, found.code) for field, listed in error.error_dict.items() for found in listed)
                faults.update(f"{model.__name__}.{field}: {code}" for field, code in errors)
    if not (known := Path("invalid_in_source.txt")).exists():
        known.write_text("\n".join(faults))
    faults = Counter({fault: count for fault, count in faults.items() if fault not in known.read_text().splitlines()})
    with transaction.atomic():
        User.objects.create_superuser("developer", "developer@example.com", "developer")
        client = Client()
        assert client.login(username="developer", password="developer")
        for page in pages:
            try:
                with transaction.atomic():
                    status = client.get(page, follow=True).status_code
                    assert status == 200, status
            except Exception as error:
                faults[f"{page}: {error!r}"] += 1
        transaction.set_rollback(True)
    print(*(f"{count} × {fault[:300]}" for fault, count in faults.items()), f"{len(pages)} pages", sep="\n")
    sys.exit(bool(faults))
