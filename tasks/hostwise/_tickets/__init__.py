"""Hearing back: tickets, callbacks, and requests as steps of a Celery canvas. A ticket goes through one pipeline:

1. `tracker.py` queues its request, or finds a result that will do, and follows the redirects.
2. The commit that ends the request posts news to an outbox, and `relay.py` takes that back to the tracker.
3. The tracker answers the ticket and posts its callbacks, which `publisher.py` sends to the broker.
"""
