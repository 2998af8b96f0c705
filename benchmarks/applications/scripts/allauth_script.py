"""A Django site with django-allauth, Celery's results and schedule, tags, and the tokens of its API."""

import json
import sys

import project
from django.core.management import call_command
from django.urls import include, path
from project import FAKE, RANDOM

project.set_up(
    [
        *("allauth", "allauth.account", "allauth.socialaccount", "allauth.socialaccount.providers.github"),
        *("django_celery_results", "django_celery_beat", "taggit", "rest_framework.authtoken"),
    ],
    ["allauth.account.middleware.AccountMiddleware"],
)


def fill() -> None:
    from allauth.account.models import EmailAddress, EmailConfirmation
    from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
    from django.contrib.admin.models import LogEntry
    from django.contrib.auth.models import Group, Permission
    from django.test import Client
    from django_celery_beat.models import IntervalSchedule, PeriodicTask
    from django_celery_results.models import TaskResult
    from rest_framework.authtoken.models import Token
    from taggit.models import Tag, TaggedItem

    call_command("migrate", verbosity=0)
    users, groups = project.new_users(200), [Group.objects.create(name=name) for name in ("Editors", "Support")]
    tags = [Tag.objects.create(name=name) for name in ("vip", "beta", "churn risk", "partner")]
    app = SocialApp.objects.create(provider="github", name="GitHub", client_id=FAKE.sha1()[:20], secret=FAKE.sha1())
    app.sites.add(1)
    groups[0].permissions.set(Permission.objects.all()[:12])
    hourly = IntervalSchedule.objects.create(every=1, period="hours")
    PeriodicTask.objects.create(name="Digest", task="mail.digest", interval=hourly)
    for user in users:
        address = EmailAddress.objects.create(user=user, email=user.email, primary=True, verified=RANDOM.random() < 0.8)
        if not address.verified:
            EmailConfirmation.create(address)
        tagged = [user]
        if RANDOM.random() < 0.5:
            uid = RANDOM.randrange(10**6, 10**8)
            data = {"id": uid, "login": user.username, "name": user.get_full_name(), "avatar_url": FAKE.image_url()}
            tagged.append(SocialAccount.objects.create(user=user, provider="github", uid=uid, extra_data=data))
            SocialToken.objects.create(app=app, account=tagged[-1], token=f"gho_{FAKE.sha1()}")
        if RANDOM.random() < 0.3:
            user.groups.add(RANDOM.choice(groups))
            Token.objects.create(user=user)
            Client().force_login(user)
            TaskResult.objects.store_result(
                "application/json", "utf-8", FAKE.uuid4(), json.dumps(user.email), "SUCCESS"
            )
        for row in (row for row in tagged if RANDOM.random() < 0.5):
            TaggedItem.objects.create(tag=RANDOM.choice(tags), content_object=row)
            LogEntry.objects.log_actions(RANDOM.choice(users[:3]).pk, [row], 2, [{"changed": {"fields": ["Tags"]}}])


def read() -> None:
    from django.contrib import admin
    from django.contrib.admin.models import LogEntry
    from taggit.models import TaggedItem

    project.urlpatterns += [path("admin/", admin.site.urls), path("accounts/", include("allauth.urls"))]
    assert TaggedItem.objects.exists() and all(item.content_object for item in TaggedItem.objects.all())
    assert all(entry.get_edited_object() and entry.get_change_message() for entry in LogEntry.objects.all())
    project.visit([*project.admin_pages(), "/accounts/email/", "/accounts/3rdparty/"])


globals()[sys.argv[1]]()
