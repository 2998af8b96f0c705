from django.contrib.auth.models import User
from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.db import models


class Order(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    status = models.CharField(max_length=10, choices={"open": "Open", "paid": "Paid"})
    total = models.DecimalField(max_digits=8, decimal_places=2)


class Note(models.Model):
    content_type = models.ForeignKey(ContentType, models.CASCADE)
    object_id = models.PositiveIntegerField()
    about = GenericForeignKey()
    link = models.URLField()
