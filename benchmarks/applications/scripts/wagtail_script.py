"""A site that runs on Wagtail, with articles, their revisions and comments, and a form."""

import sys
from pathlib import Path

import project
from django.core.management import call_command
from django.db import models
from django.http import HttpResponse
from django.urls import include, path
from project import FAKE, RANDOM

sys.path.append(".")  # The site's migrations are written there.
PARTS = ["contrib.forms", "contrib.redirects", "sites", "users", "snippets", "documents", "images", "search", "admin"]
project.set_up(
    [*(f"wagtail.{name}" for name in PARTS), "wagtail", "taggit"],
    WAGTAIL_SITE_NAME="Simulated",
    MIGRATION_MODULES={"project": "site_migrations"},
)

from wagtail import fields  # noqa: E402
from wagtail.models import Comment, Page  # noqa: E402


class Article(Page):
    published_on = models.DateField()
    body = fields.RichTextField()
    content_panels = (*Page.content_panels, "published_on", "body")

    class Meta:
        app_label = "project"

    def serve(self, request: object) -> HttpResponse:
        return HttpResponse(self.body)


def fill() -> None:
    from django.contrib.auth.models import Group
    from wagtail.contrib.forms.models import FormSubmission
    from wagtail.users.models import UserProfile

    Path("site_migrations").mkdir(exist_ok=True)
    Path("site_migrations/__init__.py").touch()
    call_command("makemigrations", "project")
    call_command("migrate", verbosity=0)
    users, home = project.new_users(60), Page.objects.get(depth=2)
    for user in users:
        user.groups.add(Group.objects.get(name=RANDOM.choice(["Editors", "Moderators"])))
        UserProfile.get_for_user(user)
        FormSubmission.objects.create(page=home, form_data={"email": FAKE.email(), "message": FAKE.sentence()})
    for author in RANDOM.choices(users, k=70):
        content = {"title": FAKE.unique.catch_phrase(), "body": f"<p>{FAKE.paragraph()}</p>", "owner": author}
        article = home.add_child(instance=Article(published_on=project.moment().date(), **content))
        article.save_revision(user=author, log_action=True).publish(user=author, skip_permission_checks=True)
        if RANDOM.random() < 0.5:
            Comment.objects.create(page=article, user=RANDOM.choice(users), text=FAKE.sentence(), contentpath="body")


def read() -> None:
    project.urlpatterns += [path("cms/", include("wagtail.admin.urls")), path("", include("wagtail.urls"))]
    articles = Article.objects.live()[:3]
    assert len(articles) == 3
    project.visit(
        [
            *("/cms/", "/cms/users/", "/cms/groups/", "/cms/sites/", "/cms/reports/site-history/"),
            f"/cms/pages/{articles[0].get_parent().pk}/",
            *(f"/cms/pages/{article.pk}/{view}/" for article in articles for view in ("edit", "history")),
            *(article.url for article in articles),
        ]
    )


globals()[sys.argv[1]]()
