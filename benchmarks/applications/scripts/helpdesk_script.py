"""A help desk that runs on django-helpdesk. Eight of its users answer the tickets of people who have no account."""

import sys
from datetime import timedelta

import project
from django.core.management import call_command
from django.urls import include, path
from project import FAKE, RANDOM

project.set_up(["django.contrib.humanize", "rest_framework", "helpdesk"], HELPDESK_TEAMS_MODE_ENABLED=False)
project.urlpatterns += [path("", include("helpdesk.urls"))]

from helpdesk.models import CustomField, EmailTemplate, KBCategory, PreSetReply, Queue, Ticket  # noqa: E402
from helpdesk.update_ticket import update_ticket  # noqa: E402


def fill() -> None:
    call_command("migrate", verbosity=0)
    staff, submitters = project.new_users(40)[:8], [FAKE.email() for _ in range(110)]
    queues = [Queue.objects.create(title=name, slug=name.lower()) for name in ("Billing", "Hardware", "Accounts")]
    answers = KBCategory.objects.create(name="Help", title="Help", slug="help", description="Common questions")
    answers.kbitem_set.create(title="Passwords", question="How do I reset mine?", answer="Use the link on the login.")
    PreSetReply.objects.create(name="Thanks", body="Thank you for writing about {{ ticket.title }}.")
    CustomField.objects.create(name="device", label="Device", data_type="varchar", max_length=40, ordering=1)
    for _ in range(150):
        content = {"title": FAKE.sentence(5), "description": FAKE.paragraph(), "priority": RANDOM.randint(1, 5)}
        ticket = RANDOM.choice(queues).ticket_set.create(submitter_email=RANDOM.choice(submitters), **content)
        if RANDOM.random() < 0.9:
            agent, spent = RANDOM.choice(staff), timedelta(minutes=RANDOM.randrange(5, 90))
            for status in [Ticket.OPEN_STATUS, Ticket.RESOLVED_STATUS, Ticket.CLOSED_STATUS][: RANDOM.randint(1, 3)]:
                update_ticket(agent, ticket, None, FAKE.sentence(), owner=agent.pk, new_status=status, time_spent=spent)


def read() -> None:
    from django.contrib import admin

    project.urlpatterns += [path("admin/", admin.site.urls)]
    assert EmailTemplate.objects.get(template_name="newticket_submitter", locale="en")
    lists = ("/dashboard/", "/tickets/", "/kanban/", "/reports/", "/reports/queuestatus/", "/kb/", "/tickets/submit/")
    project.visit([*project.admin_pages(), *lists, *(f"/tickets/{ticket.pk}/" for ticket in Ticket.objects.all()[:5])])


globals()[sys.argv[1]]()
