"""A shop that runs on django-oscar."""

import sys
from decimal import Decimal

import oscar
import project
from django.apps import apps
from django.core.management import call_command
from django.urls import include, path
from oscar import defaults
from project import FAKE, RANDOM

project.set_up(
    [name for name in oscar.INSTALLED_APPS if name.removeprefix("django.contrib.") not in project.CONTRIB]
    + ["sorl.thumbnail"] * ("sorl.thumbnail" not in oscar.INSTALLED_APPS),
    ["oscar.apps.basket.middleware.BasketMiddleware"],
    ["oscar.apps.search.context_processors.search_form", "oscar.core.context_processors.metadata"],
    HAYSTACK_CONNECTIONS={"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}},
    MEDIA_ROOT="media",
    MEDIA_URL="/media/",
    **{name: value for name, value in vars(defaults).items() if name.isupper()}
    | {"OSCAR_INITIAL_ORDER_STATUS": "Pending", "OSCAR_ORDER_STATUS_PIPELINE": {"Pending": ("Shipped", "Cancelled")}},
)
model = apps.get_model


def catalogue() -> list:
    from oscar.apps.catalogue.categories import create_from_breadcrumbs

    books = model("catalogue.ProductClass").objects.create(name="Book")
    books.attributes.create(name="Pages", code="pages", type="integer")
    partner, products = model("partner.Partner").objects.create(name="Warehouse"), []
    categories = [create_from_breadcrumbs(f"Books > {name}") for name in ("Fiction", "Science", "Travel")]
    for number in range(30):
        product = books.products.create(title=FAKE.catch_phrase(), upc=FAKE.ean13(), description=FAKE.paragraph())
        product.attr.pages = RANDOM.randrange(80, 700)
        product.save()
        product.categories.add(RANDOM.choice(categories))
        price = Decimal(RANDOM.randrange(5, 40)) - Decimal("0.01")
        product.stockrecords.create(partner=partner, partner_sku=f"SKU-{number}", price=price, num_in_stock=900)
        products.append(product)
    return products


def place_order(user: object, address: object, products: list) -> None:
    from oscar.apps.checkout.calculators import OrderTotalCalculator
    from oscar.apps.order.utils import OrderCreator
    from oscar.apps.partner.strategy import Default
    from oscar.apps.shipping.methods import Free

    basket, shipping = model("basket.Basket").objects.create(owner=user), model("order.ShippingAddress")()
    basket.strategy = Default()
    for product in products:
        basket.add_product(product, RANDOM.choice([1, 1, 2]))
    address.populate_alternative_model(shipping)
    shipping.save()
    charge = Free().calculate(basket)
    total, date = OrderTotalCalculator().calculate(basket, charge), project.moment(user.date_joined, 200)
    order = OrderCreator().place_order(basket, total, Free(), charge, user, shipping, date_placed=date)
    basket.submit()
    card = model("payment.SourceType").objects.get_or_create(name="Card")[0]
    order.sources.create(source_type=card, amount_allocated=total.incl_tax, reference=FAKE.bothify("ch_??######"))
    if RANDOM.random() < 0.8:
        order.set_status(RANDOM.choice(["Shipped"] * 5 + ["Cancelled"]))


def fill() -> None:
    from django.test import Client

    call_command("migrate", verbosity=0)
    call_command("oscar_populate_countries")
    products = catalogue()
    for user in project.new_users(120):
        place = {"line1": FAKE.street_address(), "line4": FAKE.city(), "postcode": FAKE.zipcode(), "country_id": "US"}
        address = user.addresses.create(first_name=user.first_name, last_name=user.last_name, **place)
        for _ in range(RANDOM.choice([0, 1, 1, 2, 3])):
            place_order(user, address, RANDOM.sample(products, RANDOM.choice([1, 1, 2, 3])))
        if RANDOM.random() < 0.4:
            review = {"score": RANDOM.randint(2, 5), "title": FAKE.sentence(4), "body": FAKE.paragraph()}
            RANDOM.choice(products).reviews.create(user=user, **review)
            Client().force_login(user)


def pages() -> list[str]:
    from django.contrib import admin

    project.urlpatterns += [path("admin/", admin.site.urls), path("", include(apps.get_app_config("oscar").urls[0]))]
    lists = "orders orders/statistics users catalogue catalogue/categories partners reviews offers vouchers reports"
    return [
        *("/catalogue/", "/basket/", "/dashboard/", *(f"/dashboard/{name}/" for name in lists.split())),
        *(f"/dashboard/orders/{order.number}/" for order in model("order.Order").objects.all()[:5]),
        *(f"/dashboard/users/{user.pk}/" for user in model("auth.User").objects.all()[:5]),
        *(product.get_absolute_url() for product in model("catalogue.Product").objects.all()[:3]),
        *(f"/dashboard/catalogue/products/{product.pk}/" for product in model("catalogue.Product").objects.all()[:2]),
    ]


def read() -> None:
    project.visit(pages())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
