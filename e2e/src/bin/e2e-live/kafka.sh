#!/bin/sh
# Produces this release as one user, reads everything back as another, and tries a topic that neither was given.
set -eu
bin=${KAFKA_HOME:-/opt/kafka}/bin
export LOG_DIR=/tmp

settings() {
  printf '%s\n' security.protocol=SASL_SSL sasl.mechanism=SCRAM-SHA-512 \
    ssl.truststore.type=PEM ssl.truststore.location=/kafka/ca.crt "sasl.jaas.config=$1"
}
settings "$WRITER_JAAS" >/tmp/writer
settings "$READER_JAAS" >/tmp/reader
produce() {
  echo "$RELEASE" | "$bin/kafka-console-producer.sh" --bootstrap-server "$BROKERS" --producer.config /tmp/writer --sync --topic "$1"
}

produce "$ORDERS"
"$bin/kafka-console-consumer.sh" --bootstrap-server "$BROKERS" --consumer.config /tmp/reader --topic "$ORDERS" \
  --group "$GROUP-$RELEASE" --from-beginning --max-messages "$RELEASE" --timeout-ms 120000 >/tmp/messages
echo "messages: $(grep -x '[0-9]' /tmp/messages | sort | tr '\n' ' ')end"

if produce "$PAYMENTS" 2>&1 | grep -q TopicAuthorizationException; then echo "payments: refused"; fi
