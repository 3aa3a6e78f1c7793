apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: payments
spec:
  scaleTargetRef:
    name: payments
  minReplicaCount: 1
  # More copies than shares would have no work.
  maxReplicaCount: 6
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change moves state, and so makes lag of its own for a moment.
        scaleUp: { stabilizationWindowSeconds: 60 }
        scaleDown: { stabilizationWindowSeconds: 600 }
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka:9092
        # swiftwater-PIPELINE-FLOW
        consumerGroup: swiftwater-payments-totals
        topic: payments
        offsetResetPolicy: earliest
        # For each copy. The group's offsets move with checkpoints, so a flow that keeps up still shows one interval's
        # rows as lag. Set this to about what one copy reads in an interval.
        lagThreshold: "1000000"
